// A live task's page, kept up to date from the server.

function liveSource(task, parameters) {
  const about = ([series, horizon]) => ({ series, horizon });
  return {
    key: parameters.has("series")
      ? [parameters.get("series"), parameters.get("horizon") ?? ""]
      : null,
    onPick: (key) =>
      history.replaceState(null, "", `${taskAddress(task)}?${new URLSearchParams(about(key))}`),
    search: (text) => askAbout(task, "/series", { text }),
    track: (key, count) => askAbout(task, "/track", { ...about(key), count }),
    round: (key, round) => askAbout(task, "/round", { ...about(key), round }),
  };
}

function howToFeed(task) {
  const ways = [
    el("code", `hedgerow feed ${task} FILE`),
    ", a Producer or the ",
    el("a", { href: "docs" }, "HTTP API"),
  ];
  return el("p.finding.even", el("b", "Nothing has come yet: "), "send events with ", ways);
}

function taskScreen(task, parameters, refreshNow) {
  const page = taskPage(liveSource(task, parameters));
  const jobs = jobsPanel(task, refreshNow);
  page.grid.append(jobs.node);
  let [drawn, curves, groups, notes] = [null, null, null, null];

  // The worker is asked only when something has changed.
  async function askWorker(status) {
    if (status.error || !status.worker)
      return "This needs the task’s worker, which is not running.";
    const noted = status.late + status.unmatched + status.rejected > 0;
    try {
      [curves, groups, notes] = await Promise.all([
        askAbout(task, "/curves"),
        askAbout(task, "/groups"),
        noted ? askAbout(task, "/notes") : null,
      ]);
    } catch (error) {
      if (error.status !== 504) throw error;
      return "The worker is busy, and has not answered yet.";
    }
  }

  return {
    title: task,
    node: page.node,
    destroy: page.destroy,
    async refresh() {
      const { status, favourite, changes, findings, rules, now_ms } = await askAbout(task, "");
      const state = JSON.stringify(status);
      const unchanged = state === drawn;
      const unavailable = unchanged ? undefined : await askWorker(status);
      const unused = !status.backlog && !Object.keys(status.experts).length;
      refill(
        page.notes,
        findings.filter(({ kind }) => kind !== "worse").map(findingLine),
        unused && howToFeed(task),
      );
      const shown = {
        title: task,
        settings: status.settings,
        summary: status,
        favourite,
        changes,
        curves,
        groups,
        notes,
        findings,
        now_ms,
      };
      const [whole] = await Promise.all([
        page.update({ ...shown, unavailable, unchanged }),
        jobs.update(rules, status.settings.rule, now_ms),
      ]);
      drawn = whole && !unavailable ? state : null;
    },
  };
}
