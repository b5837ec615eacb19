// One round: each expert's prediction, its weight, and what that added to the forecast.

const CONTRIBUTORS_SHOWN = 6;
const STATES = {
  waiting: "Final, and waiting for its outcome.",
  provisional: "Provisional: more predictions may come.",
};

// The class that came about, or else the likeliest; of quantiles, the median.
function usualComponent(track, { settings, summary }) {
  if (!summary.labels.length) return 0;
  if (settings.kind === "quantiles") return middleLevel(summary.labels);
  const chances = track.forecasts.map(([chance]) => chance);
  return track.outcomes[0] ?? Math.max(0, chances.indexOf(Math.max(...chances)));
}

function contributors(track, component) {
  const { experts, predictions, weights, losses } = track.breakdowns[0];
  const rows = experts.map((expert, place) => {
    const [value, weight] = [predictions[place][component], weights?.[place]];
    const name = track.experts[expert];
    return { name, value, weight, adds: weight * value, loss: losses[place] };
  });
  return rows.sort((a, b) => (weights ? b.weight - a.weight : a.loss - b.loss));
}

function breakdownPanel(colours, { step, goTo, unpin }) {
  const latest = button("Latest", () => (fill(problem), unpin()), { hidden: true });
  const arrows = [
    ["‹", -1, "Earlier round"],
    ["›", 1, "Later round"],
  ].map(([label, by, title]) =>
    button(label, () => (fill(problem), step(by)), { title, ariaLabel: title }),
  );
  const level = el("select", { ariaLabel: "Class or level", hidden: true });
  const stepper = el(".segments", { hidden: true }, arrows);
  const hint = "Go to a round or date";
  const finder = el("input", { type: "search", placeholder: hint, ariaLabel: hint, hidden: true });
  const problem = el("p.problem", { role: "alert" });
  const panel = card("breakdown", "One round", finder, level, latest, stepper);
  panel.body.before(problem);
  finder.oninput = () => fill(problem);
  finder.onkeydown = async ({ key }) => {
    if (key !== "Enter" || !finder.value.trim()) return;
    fill(problem);
    if ((await goTo(finder.value.trim())) !== false) finder.value = "";
  };
  let [shown, everyone, chosen] = [null, false, null];
  level.onchange = () => ((chosen = level.selectedIndex), draw());

  function draw() {
    const { track, task } = shown;
    const { labels } = task.summary;
    const { kind, rule } = task.settings;
    const { estimated } = task.summary;
    const [{ weights, loss, action }] = track.breakdowns;
    const component = chosen ?? usualComponent(track, task);
    const [[forecast], [outcome]] = [track.forecasts[component], track.outcomes];
    const acts = kind === "actions";
    const all = contributors(track, component);
    const spread = Math.max(...all.map((row) => Math.abs(row.value - forecast)));
    const value = kind === "probabilities" ? percent : alignedNumber(Math.abs(forecast), spread);

    refill(
      level,
      labels.map((label) => el("option", `${kind === "quantiles" ? "level" : "class"} ${label}`)),
    );
    Object.assign(level, { hidden: !labels.length, selectedIndex: component });
    refill(panel.heading, "Round ", el("bdi", track.rounds[0]));
    refill(
      panel.about,
      STATES[track.states[0]] ?? `What each ${expertNoun(task.settings)} contributed.`,
    );

    const rest =
      everyone || all.length <= CONTRIBUTORS_SHOWN + 1 ? [] : all.slice(CONTRIBUTORS_SHOWN);
    const rows = all.slice(0, all.length - rest.length);
    if (rest.length) {
      const label = button(`${count(rest.length)} more`, () => ((everyone = true), draw()), {
        className: "link",
      });
      rows.push({
        label,
        weight: sum(rest.map((row) => row.weight)),
        adds: sum(rest.map((row) => row.adds)),
      });
    }
    const gap = forecast - sum(all.map((row) => row.adds));
    // Weights are held to seven digits, so a smaller gap is only rounding.
    if (weights && !acts && Math.abs(gap) > 1e-5 * sum(all.map((row) => Math.abs(row.adds)))) {
      rows.push({
        label: rule === "auto" ? "correction" : "adjustment",
        adds: gap,
      });
    }

    const heaviest = Math.max(...all.map((row) => Math.abs(row.weight)));
    const given = (format, field) => (row) => field in row && format(row[field]);
    const weighed = (row) =>
      "weight" in row && [
        !row.label && meter(row.weight / heaviest, colours.of(row.name)),
        percent(row.weight),
      ];
    const columns = [
      [
        capital(expertNoun(task.settings)),
        "name",
        (row) => row.label ?? nameOf(row.name, colours.of(row.name)),
      ],
      !acts && ["Said", "number", given(value, "value")],
      weights && ["Weight", "number", weighed],
      weights && !acts && ["Adds", "number", given(value, "adds")],
      ["Loss", acts || !weights ? "number" : "number.optional", given(number, "loss")],
    ];
    const total = {
      label: estimated ? "Drawn" : acts ? "Expected" : "Forecast",
      loss,
      [weights ? "adds" : "value"]: forecast,
    };
    const happened =
      kind === "probabilities" ? (labels[outcome] ?? outcome ?? DASH) : value(outcome);
    const part = `${kind === "quantiles" ? "at level" : "for"} ${labels[component]}`;
    const figures = acts
      ? { Drawn: action ?? DASH, [estimated ? "Loss" : "Expected loss"]: number(loss) }
      : {
          [labels.length ? `Forecast ${part}` : "Forecast"]: value(forecast),
          Outcome: happened,
        };
    if (kind === "point" && known(track.lower[0]))
      figures.Interval = `${value(track.lower[0])} to ${value(track.upper[0])}`;
    refill(
      panel.body,
      el(
        "dl.figures",
        Object.entries(figures).map(([name, text]) => figure(name, text)),
      ),
      table(columns.filter(Boolean), rows, [total]),
      !weights &&
        el("p.remark", "The version of Hedgerow that made this forecast did not keep its weights."),
    );
  }

  return {
    node: panel.node,
    show(track, task, pinned) {
      [shown, latest.hidden, stepper.hidden] = [{ track, task }, !pinned, false];
      finder.hidden = false;
      draw();
    },
    complain: (message) => fill(problem, `${capital(message)}.`),
    blank(message = "Each expert’s contribution to a forecast appears here.") {
      latest.hidden = level.hidden = stepper.hidden = finder.hidden = true;
      fill(problem);
      refill(panel.heading, "One round");
      refill(panel.about);
      refill(panel.body, empty(message));
    },
  };
}
