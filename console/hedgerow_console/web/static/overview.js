// Every task at a glance, those in trouble first.

const TASKS_SHOWN = 60;
const FINDINGS_SHOWN = 3;

const taskAddress = (task) => `#/tasks/${encodeURIComponent(task)}`;

function gainFigure(label, gain, rounds) {
  if (!gain) return figure(label, DASH, rounds ? "it has lost nothing" : "no outcome yet");
  const verdict = el(`span.toned.${TONES[gain.verdict]}`, capital(gain.verdict));
  return figure(label, verdict, `loss ${lossChange(gain.gain)}`);
}

function taskCard(row, nowMs) {
  const { task, settings, findings, favourite } = row;
  const best = phrase("best", { noun: expertNoun(settings) });
  const [since, life] = [
    !row.estimated && row.since_change,
    row.since_change ? ", whole life" : "",
  ];
  const more = findings.length - FINDINGS_SHOWN;
  return el(
    "a.card.task",
    { href: taskAddress(task) },
    el(
      "header",
      el(
        ".titles",
        el("h2", task),
        el("p.about", settingsFacts(settings, row.experts).filter(Boolean).join(" · ")),
      ),
      healthPill(findings),
    ),
    el(
      "dl.figures",
      since && gainFigure("Since its last change", since.against_mean, since.rounds),
      gainFigure(`Vs ${PLAIN_MEAN}${life}`, row.against_mean, row.rounds),
      !since && row.scale_free && gainFigure("Scale-free", row.scale_free),
      gainFigure(`Vs ${best}${life}`, row.against_best, row.rounds),
      figure(
        "Most trusted",
        favourite ? nameOf(favourite[0]) : DASH,
        favourite && `weight ${percent(favourite[1], 0)}`,
      ),
      figure("Rounds settled", count(row.rounds), roundsRemark(row)),
      figure(
        "Last heard",
        age(row.last_seen_ms, nowMs),
        row.backlog ? `${count(row.backlog)} waiting` : "no backlog",
      ),
    ),
    findings.slice(0, FINDINGS_SHOWN).map(findingLine),
    more > 0 && el("p.remark", `and ${count(more)} more`),
  );
}

function firstSteps() {
  return el(
    "section.card.welcome",
    el("h2", "There are no tasks yet"),
    el(
      "p",
      "A task appears here as soon as it is created. Send a file with a column for each expert and one named outcome:",
    ),
    el("pre", "hedgerow feed my-task forecasts.csv"),
    el("p", "Or post events through the ", el("a", { href: "docs" }, "HTTP API"), "."),
  );
}

function overviewScreen() {
  const [heading, list] = [el("header.page"), el(".grid")];
  const filter = nameFilter(draw);
  let latest;

  function draw() {
    const { tasks, now_ms } = latest;
    const trouble = ({ findings }) =>
      findings.some(({ level }) => level === "bad") + (findings.length > 0);
    const troubled = tasks.filter(trouble).length;
    const matching = tasks.filter(({ task }) => filter.matches(task));
    matching.sort((a, b) => trouble(b) - trouble(a));
    const health = troubled
      ? `${count(troubled)} ${troubled === 1 ? "needs" : "need"} a look`
      : "all healthy";
    filter.input.hidden = tasks.length < 8;
    refill(
      heading,
      tasks.length > 0 && pageHeading("Tasks", [`${count(tasks.length)} in all`, health]),
    );
    refill(
      list,
      tasks.length
        ? matching.slice(0, TASKS_SHOWN).map((row) => taskCard(row, now_ms))
        : firstSteps(),
      matching.length > TASKS_SHOWN &&
        el(
          "p.remark.card",
          `Filter by name to find the other ${count(matching.length - TASKS_SHOWN)}.`,
        ),
    );
  }

  return {
    title: "Tasks",
    node: el("", el(".headline", heading, filter.input), list),
    async refresh() {
      latest = await request("dashboard/tasks");
      draw();
    },
  };
}
