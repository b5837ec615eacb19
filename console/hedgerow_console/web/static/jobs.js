// Starts a task's background jobs, and shows how they are doing.

const JOB_NAMES = { compare: "Comparison", report: "Report", rebuild: "Rebuild", add: "Backtest" };
const JOB_TONES = { waiting: "warn", done: "good", failed: "bad" };

const settingsText = (options) =>
  Object.entries(options)
    .map(([name, value]) => `${name}=${value}`)
    .join(" ");

// A comma may part two settings, or lie within one, as in prior=a:3,b:1.
function parseSettings(text) {
  const pairs = text
    .replace(/[\s,;]+$/, "")
    .split(/[\s,;]+(?=\w+\s*=)/)
    .filter(Boolean)
    .map((word) => {
      const pair = word.match(/^\s*(\w+)\s*=\s*(\S.*)$/);
      if (!pair) throw new Error(`write each setting as name=value, not “${word.trim()}”`);
      return pair.slice(1);
    });
  return Object.fromEntries(pairs);
}

// What became of a job, or how far it is.
function jobOutcome(job) {
  const id = encodeURIComponent(job.id);
  const links = ["compare", "report"].includes(job.kind) && [
    el("a", { href: `#/jobs/${id}` }, "View"),
    el("a", { href: `jobs/${id}/html`, download: "" }, "Download"),
  ];
  return {
    queued: "Waiting for its turn.",
    running: [el("progress", { value: job.progress, ariaLabel: "Progress" }), job.stage],
    waiting: "It takes effect, or is refused, when the task’s worker reaches it.",
    done: [links, el("span.remark", job.covered?.note)],
    failed: el("span.problem", job.error),
    cancelled: "It changed nothing.",
  }[job.state];
}

function jobLine(job, nowMs, cancel) {
  const canCancel = cancel && !job.ended_ms && !job.writes;
  return el(
    "li",
    el(`span.pill.${JOB_TONES[job.state] ?? "even"}`, job.state),
    el(
      "",
      el("p", el("b", JOB_NAMES[job.kind] ?? "Job"), " ", el("code", settingsText(job.options))),
      el(
        "p.outcome",
        jobOutcome(job),
        canCancel && button("Cancel job", () => cancel(job), { className: "link" }),
      ),
    ),
    el("span.remark", age(job.created_ms, nowMs)),
  );
}

function jobsPanel(task, refreshNow) {
  const path = `tasks/${encodeURIComponent(task)}/jobs`;
  const rule = el("select", { ariaLabel: "Rule" });
  const settings = el("input", {
    type: "text",
    placeholder: "Settings, such as forget=0.99",
    ariaLabel: "Settings",
    spellcheck: false,
  });
  const [problem, question, list] = [
    el("p.problem", { role: "alert" }),
    el("p.finding.warn", { hidden: true }),
    el(""),
  ];

  // A comparison runs every rule, so it takes none.
  const wanted = (kind) => ({
    ...(rule.value && kind !== "compare" && { rule: rule.value }),
    ...parseSettings(settings.value),
  });

  // The second click of a double click does nothing, nor does one while a request is on its way.
  let busy = false;
  const once = (action) => async (event) => {
    if (busy || event?.detail > 1) return;
    [busy, question.hidden] = [true, true];
    fill(problem);
    try {
      await action();
    } catch (error) {
      fill(problem, `${capital(error.message)}.`);
    }
    busy = false;
  };

  async function start(kind, chosen = wanted(kind)) {
    await post(path, { kind, settings: chosen });
    refreshNow();
  }

  const cancel = ({ id }) =>
    once(() =>
      request(`jobs/${encodeURIComponent(id)}`, { method: "DELETE" }).finally(refreshNow),
    )();

  // This one changes the live task, so it asks first.
  function offerRebuild() {
    const chosen = wanted("rebuild");
    const how = Object.keys(chosen).length
      ? ["with ", el("code", settingsText(chosen))]
      : "with its present settings";
    const choices = [
      button(
        "Rebuild now",
        once(() => start("rebuild", chosen)),
        { className: "primary" },
      ),
      button(
        "Cancel",
        once(() => {}),
      ),
    ];
    fill(
      question,
      el(
        "span",
        "Relearn this task from its stored history ",
        how,
        "? That replaces its weights. Issued forecasts stand.",
      ),
      choices,
    );
    question.hidden = false;
  }

  const panel = card("jobs", "Jobs");
  const buttons = [
    button(
      "Compare rules",
      once(() => start("compare")),
    ),
    button(
      "Make a report",
      once(() => start("report")),
    ),
    button("Rebuild…", once(offerRebuild)),
  ];
  fill(
    panel.about,
    "Would another rule have done better? These run over the stored history while the task goes on.",
  );
  fill(panel.body, el(".controls", rule, settings, buttons), question, problem, list);

  return {
    node: panel.node,
    async update(rules, current, nowMs) {
      // Comparisons and reports need a choice of rules, which bandit feedback has not.
      buttons[0].hidden = buttons[1].hidden = rules.length === 1;
      const others = rules
        .filter((name) => name !== current)
        .map((name) => el("option", { value: name }, `rule ${name}`));
      refill(rule, el("option", { value: "" }, `rule ${current} (now)`), others);
      try {
        const { jobs, workers } = await request(path);
        refill(
          list,
          !workers &&
            el(
              "p.remark",
              "No job worker is running, so jobs will wait. Start one with ",
              el("code", "hedgerow jobs"),
              ".",
            ),
          jobs.length > 0 &&
            el(
              "ul.notices",
              jobs.map((job) => jobLine(job, nowMs, cancel)),
            ),
        );
      } catch (error) {
        refill(list, el("p.remark", `${capital(error.message)}.`));
      }
    },
  };
}
