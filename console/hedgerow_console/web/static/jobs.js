// Starts a task's background jobs, and shows how they are doing.

const JOB_NAMES = { compare: "Comparison", report: "Report", rebuild: "Rebuild", add: "Backtest" };
const JOB_TONES = { queued: "even", running: "even", done: "good", failed: "bad" };
const JOBS_SHOWN = 8;

const settingsText = (options) =>
  Object.entries(options)
    .map(([name, value]) => `${name}=${value}`)
    .join(" ");

function parseSettings(text) {
  const pairs = text
    .split(/\s+/)
    .filter(Boolean)
    .map((word) => {
      const pair = word.match(/^([^=]+)=(.+)$/);
      if (!pair) throw new Error(`write each setting as name=value, not “${word}”`);
      return pair.slice(1);
    });
  return Object.fromEntries(pairs);
}

function jobOutcome(job) {
  const id = encodeURIComponent(job.id);
  if (job.state === "running")
    return [el("progress", { value: job.progress, ariaLabel: "Progress" }), job.stage];
  if (job.state === "failed") return el("span.problem", job.error);
  if (job.state === "queued") return "Waiting for its turn.";
  const links = [
    el("a", { href: `#/jobs/${id}` }, "View"),
    el("a", { href: `jobs/${id}/html`, download: "" }, "Download"),
  ];
  return [["compare", "report"].includes(job.kind) && links, el("span.remark", job.covered?.note)];
}

function jobLine(job, nowMs) {
  return el(
    "li",
    el(`span.pill.${JOB_TONES[job.state]}`, job.state),
    el(
      "",
      el("p", el("b", JOB_NAMES[job.kind]), " ", el("code", settingsText(job.options))),
      el("p.outcome", jobOutcome(job)),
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

  async function attempt(action) {
    fill(problem);
    question.hidden = true;
    try {
      await action();
    } catch (error) {
      fill(problem, `${capital(error.message)}.`);
    }
  }

  async function start(kind, chosen = wanted(kind)) {
    const body = JSON.stringify({ kind, settings: chosen });
    await request(path, { method: "POST", headers: { "Content-Type": "application/json" }, body });
    refreshNow();
  }

  // This one changes the live task, so it asks first.
  function offerRebuild() {
    const chosen = wanted("rebuild");
    const how = Object.keys(chosen).length
      ? ["with ", el("code", settingsText(chosen))]
      : "with its present settings";
    const choices = [
      button("Rebuild now", () => attempt(() => start("rebuild", chosen)), {
        className: "primary",
      }),
      button("Cancel", () => attempt(() => {})),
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
    button("Compare rules", () => attempt(() => start("compare"))),
    button("Make a report", () => attempt(() => start("report"))),
    button("Rebuild…", () => attempt(offerRebuild)),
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
              jobs.slice(0, JOBS_SHOWN).map((job) => jobLine(job, nowMs)),
            ),
        );
      } catch (error) {
        refill(list, el("p.remark", `${capital(error.message)}.`));
      }
    },
  };
}
