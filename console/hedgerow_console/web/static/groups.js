// Where the blend helps and hurts: the worst series, and the worst horizons.

function groupColumns({ by, left_out, groups }, show) {
  const some = (field) => groups.some((group) => known(group[field]));
  const link = ({ name }) =>
    button(nameOf(name || phrase("unnamed")), () => show(by, name), { className: "link" });
  return [
    [capital(by), "name", link],
    ["Rounds", "number.optional", (group) => count(group.rounds)],
    left_out > 0 && ["Left out", "number.optional", (group) => count(group.left_out)],
    [LOSS_A_ROUND, "number.optional", (group) => number(group.loss / group.rounds)],
    ["Vs the mean", "number", (group) => signedPercent(known(group.gain) ? -group.gain : null)],
    some("bias") && ["Bias", "number", (group) => number(group.bias)],
    some("coverage") && ["Covered", "number", (group) => percent(group.coverage)],
  ].filter(Boolean);
}

function groupsPanel(by, show) {
  const panel = card("groups", `By ${by}`);
  return {
    nodes: [panel.node],
    update({ groups }) {
      const found = groups?.find((each) => each.by === by);
      panel.node.hidden = !found;
      if (!found) return;
      const { total, left_out, groups: rows } = found;
      const which = rows.length < total ? `${rows.length} of ${count(total)}` : "first";
      const rival = rows.some((row) => row.mean_loss) ? `, against ${PLAIN_MEAN}` : "";
      refill(
        panel.about,
        `The worst ${which}${rival}.${leftOutSentence(left_out)} Click one to see its chart.`,
      );
      refill(panel.body, table(groupColumns(found, show), rows));
    },
  };
}
