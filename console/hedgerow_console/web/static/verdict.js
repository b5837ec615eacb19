// The verdict in words, and the few numbers that go with it.

const TONES = { better: "good", worse: "bad", "no better": "even", "too early": "early" };

const verdictWords = ({ verdict }, rival) =>
  capital(phrase(verdict === "too early" ? "too_early" : "verdict", { verdict, rival }));

const lossChange = (gain) =>
  phrase(gain >= 0 ? "lower" : "higher", { size: finePercent(Math.abs(gain)) });

function changeWords({ gain, margin }) {
  const values = { change: lossChange(gain), margin: finePercent(margin) };
  return phrase(known(margin) ? "with_margin" : "so_far", values);
}

const scaleFreeWords = (gain) =>
  gain && [
    el("br"),
    `${capital(phrase("scale_free"))}, `,
    el(`span.toned.${TONES[gain.verdict]}`, gain.verdict),
    `: ${changeWords(gain)}`,
  ];

function verdictTile(gain, rival, more, scope) {
  const over = scope && el("h3", scope);
  if (!gain) {
    const why = el("p", `${capital(rival)} has lost nothing so far.`);
    return el(".tile.verdict.early", el("", over, el("h2", `Nothing to gain on ${rival}`), why));
  }
  const words = [
    el("h2", verdictWords(gain, rival)),
    el("p", "Loss is ", el("b", changeWords(gain)), more),
  ];
  return el(`.tile.verdict.${TONES[gain.verdict]}`, el("", over, words));
}

const wideTile = (tone, ...content) => el(`.tile.verdict.wide.${tone}`, el("", content));

// After a change of rule or expert, only the later rounds speak for the task as it now is.
function sinceTile({ rounds, loss, against_mean: gain }, change) {
  const scope = el("h3", "Since the last change: ", el("bdi", change));
  const settled = `over ${counted(rounds, "round")}`;
  if (!rounds) return wideTile("early.since", scope, el("h2", "No round has been settled since"));
  if (!gain)
    return wideTile(
      "even.since",
      scope,
      el("h2", `Loss is ${number(loss / rounds)} a round, ${settled}`),
    );
  return wideTile(
    `${TONES[gain.verdict]}.since`,
    scope,
    el("h2", verdictWords(gain, PLAIN_MEAN)),
    el("p", "Loss is ", el("b", changeWords(gain)), `, ${settled}`),
  );
}

// The latest steps, once they are not the whole life.
const lately = ({ recent, steps }) => (recent?.rounds && steps > recent.steps ? recent : null);

function latelyWords(recent, what) {
  return what && [el("br"), el("span.lately", `Last ${counted(recent.steps, "step")}: ${what}`)];
}

function statTile(label, value, remark) {
  return el(".tile.stat", el("h3", label), el("p.value", value), el("p.remark", remark));
}

function verdictTiles({ summary, settings, captions: { favourite, last_change } }) {
  const [noun, recent, since] = [expertNoun(settings), lately(summary), summary.since_change];
  const each = (loss) => number(loss / summary.rounds);
  const scope = since && "Whole life, with the rounds before that change";
  const recentGain = known(recent?.gain) && `loss ${lossChange(recent.gain)}`;
  const verdicts = summary.rounds
    ? [
        since && sinceTile(since, last_change),
        verdictTile(
          summary.against_mean,
          PLAIN_MEAN,
          [scaleFreeWords(summary.scale_free), latelyWords(recent, recentGain)],
          scope,
        ),
        verdictTile(
          summary.against_best,
          phrase("best", { noun }),
          [", against ", el("bdi", summary.best_expert)],
          scope,
        ),
      ]
    : wideTile(
        "early",
        el("h2", "No verdict yet"),
        el("p", "It comes once forecasts have been scored against their outcomes."),
      );
  const third = known(summary.coverage)
    ? statTile("Inside the interval", percent(summary.coverage), [
        `${percent(summary.coverage_asked, 0)} asked for`,
        known(recent?.coverage) && [
          el("br"),
          el("span.lately", `Lately: ${percent(recent.coverage)}`),
        ],
      ])
    : statTile(
        "Regret",
        summary.rounds ? number(summary.regret) : DASH,
        regretRemark(summary, noun),
      );
  return [
    verdicts,
    statTile("Rounds settled", count(summary.rounds), roundsRemark(summary)),
    statTile(LOSS_A_ROUND, each(summary.loss), [
      `plain mean ${each(summary.mean_loss)}`,
      latelyWords(recent, recent && number(recent.loss / recent.rounds)),
    ]),
    third,
    statTile(
      "Most trusted now",
      favourite ? nameOf(favourite[0]) : DASH,
      favourite && `weight ${percent(favourite[1], 0)}`,
    ),
  ];
}

const roundsRemark = ({ open_rounds, left_out }) =>
  `${count(open_rounds)} open${left_out ? `; ${leftOut(left_out)}` : ""}`;

function regretRemark(summary, noun) {
  if (summary.estimated) {
    const [change, margin] = [phrase("estimate"), number(summary.regret_margin, 3)];
    return known(summary.regret_margin) ? phrase("with_margin", { change, margin }) : change;
  }
  if (known(summary.regret_bound)) return phrase("bound", { bound: number(summary.regret_bound) });
  return summary.regret < 0 ? `ahead of every ${noun}` : phrase("no_bound");
}
