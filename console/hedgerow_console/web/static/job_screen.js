// A job inside the dashboard: its report or comparison, or else what became of it.

function jobScreen(id) {
  const node = el("");
  let page;
  return {
    title: "Job",
    node,
    destroy: () => page?.destroy(),
    async refresh() {
      if (page) return;
      const { job, notes } = await request(`dashboard/jobs/${encodeURIComponent(id)}`);
      const back = job.task && el("a", { href: taskAddress(job.task) }, `Back to ${job.task}`);
      if (!job.result?.rules && !job.result?.captions) {
        const heading = el(
          "h2",
          job.state === "failed" ? "This job failed" : `This job is ${job.state}`,
        );
        const line = el("ul.notices", jobLine(job, Date.now()));
        return refill(node, el("section.card.welcome", heading, line, back));
      }
      const title = `${JOB_NAMES[job.kind]} of ${job.task}`;
      page = resultPage(title, job.result);
      const made = el("p.remark", `Made ${new Date(job.ended_ms).toLocaleString()}. `, back);
      fill(page.notes, notes.length > 0 && noteLine(notes.join(" ")), made);
      fill(node, page.node);
      await page.update({ ...job.result, title });
    },
  };
}
