// The table of experts, which can be sorted and filtered.

const EXPERTS_SHOWN = 12;

// What is wrong now is coloured. The counts are of its whole life.
function expertRemarks(expert, troubles, left) {
  const counts = [
    expert.late > 0 && [`${count(expert.late)} late`],
    expert.unusable > 0 && [
      `${count(expert.unusable)} unusable`,
      `In the last, ${expert.why_unusable}.`,
    ],
    expert.wild > 0 && [`${count(expert.wild)} wild`],
  ];
  const pill = (tone, text, title = "") => el(`span.pill.${tone}`, { title }, text);
  const [trouble, { state, pinned_weight, absence }] = [troubles.get(expert.name), expert];
  const isGone = left ? left.includes(expert.name) : absence === "silent";
  return [
    state !== "active" &&
      pill("even", state === "pinned" ? `pinned at ${percent(pinned_weight, 0)}` : state),
    isGone &&
      pill("even.left", "left", `Nothing in the last ${counted(expert.silent_steps, "step")}.`),
    trouble && pill("warn", ...trouble),
    counts.filter(Boolean).map((each) => pill("even", ...each)),
  ];
}

const weightsNow = ({ weights, present_weights }) =>
  Object.keys(present_weights).length ? present_weights : weights;

function lossCell({ each, loss_margin, rounds }) {
  if (!known(loss_margin)) return number(each);
  const margin = number(loss_margin / rounds, 3);
  return phrase("give_or_take", { value: number(each), margin });
}

// Each is [heading, explanation, class, the value to sort by, cell].
function expertColumns(task, colours, change) {
  const troubles = new Map();
  for (const { kind, experts, title, detail } of task.findings ?? []) {
    for (const name of experts) troubles.set(name, [kind, `${title}: ${detail}`]);
  }
  const heaviest = Math.max(...Object.values(weightsNow(task.summary)).map(Math.abs));
  const columns = [
    [
      "#",
      task.summary.estimated
        ? "The rank by the most that its loss may be, within the margin."
        : "The rank by loss beside the others’. Rare contributors come last.",
      "number.rank",
      (e) => e.rank,
      (e) => e.rank ?? DASH,
    ],
    [
      capital(expertNoun(task.settings)),
      "",
      "name",
      (e) => e.name,
      (e) =>
        el(".flagged", nameOf(e.name, colours.of(e.name)), expertRemarks(e, troubles, task.left)),
    ],
    [
      "Weight now",
      "What it would get if all took part who are not absent.",
      "number.weight",
      (e) => -e.weight,
      (e) => [meter(e.weight / heaviest, colours.of(e.name)), percent(e.weight)],
    ],
    [
      LOSS_A_ROUND,
      task.summary.estimated
        ? "Estimated from the rounds in which it was drawn, with a 95% margin."
        : "On the rounds that it took part in.",
      task.summary.estimated ? "number" : "number.optional",
      (e) => e.each,
      lossCell,
    ],
    [
      "Vs the others",
      "Its loss beside the average expert’s, on the rounds that they share.",
      "number",
      (e) => e.relative_loss,
      (e) => signedPercent(known(e.relative_loss) ? e.relative_loss - 1 : null),
    ],
    [
      "Vs the blend",
      "Its loss beside ours, on the rounds that it took part in.",
      "number.optional",
      (e) => e.beside,
      (e) => signedPercent(e.beside),
    ],
    [
      "Coverage",
      "The share of scored rounds that it took part in.",
      "number.optional",
      (e) => -e.coverage,
      (e) => percent(e.coverage, 0),
    ],
    task.now_ms && [
      "Last seen",
      "",
      "number.optional",
      (e) => -e.last_seen_ms,
      (e) => age(e.last_seen_ms, task.now_ms),
    ],
    change && [
      "",
      "",
      "act",
      null,
      (e) =>
        button("…", () => change(e), {
          title: "Pause, pin or retire",
          ariaLabel: `Change ${e.name}`,
        }),
    ],
  ];
  return columns.filter(Boolean);
}

// `change(expert)` opens a dialog. A report has none.
function expertsPanel(colours, change) {
  const filter = nameFilter(draw);
  const panel = card("experts", "Experts", filter.input);
  let [task, sortedBy, direction, everyone] = [null, 0, 1, false];

  function sortBy(place) {
    [direction, sortedBy] = [place === sortedBy ? -direction : 1, place];
    draw();
  }

  function draw() {
    const [{ experts }, weights] = [task.summary, weightsNow(task.summary)];
    const all = Object.entries(experts).map(([name, record]) => {
      const ours = Math.abs(record.loss + record.regret);
      const [each, beside] = [
        record.rounds ? record.loss / record.rounds : null,
        ours ? -record.regret / ours : null,
      ];
      return { ...record, name, weight: weights[name], each, beside };
    });
    const noun = expertNoun(task.settings);
    filter.input.hidden = all.length <= EXPERTS_SHOWN;
    refill(panel.heading, `${capital(noun)}s`);
    refill(
      panel.about,
      task.summary.estimated
        ? "Each loss is estimated from the rounds in which the action was drawn. Lower is better."
        : "Each is compared on the rounds that it took part in. Lower loss is better.",
    );
    if (!all.length) return refill(panel.body, empty(`No ${noun} has been heard from yet.`));

    const columns = expertColumns(task, colours, change);
    const key = columns[sortedBy][3];
    const order = (a, b) => known(b) - known(a) || direction * ((a > b) - (a < b));
    const matching = all.filter((each) => filter.matches(each.name));
    matching.sort((a, b) => order(key(a), key(b)));
    const headed = columns.map(([label, title, kind, sorts, cell], place) => {
      const className = place === sortedBy ? `sort ${direction > 0 ? "up" : "down"}` : "sort";
      return [sorts && button(label, () => sortBy(place), { title, className }), kind, cell];
    });
    const long = matching.length > EXPERTS_SHOWN + 1; // One more row is no longer than the button.
    const toggle = () => ((everyone = !everyone), draw());
    refill(
      panel.body,
      table(headed, everyone || !long ? matching : matching.slice(0, EXPERTS_SHOWN)),
      !matching.length && el("p.remark", `No ${noun} has that in its name.`),
      long &&
        button(everyone ? "Show fewer" : `Show all ${count(matching.length)}`, toggle, {
          className: "link more",
        }),
    );
  }

  return { nodes: [panel.node], update: (latest) => ((task = latest), draw()) };
}
