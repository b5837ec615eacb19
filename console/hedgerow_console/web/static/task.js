// A task's page, the same live and in a report. `update` takes {title, settings, summary, curves, ...}.

function settingsFacts({ kind, rule, loss, partitions }, experts, tuning) {
  if (!rule) return []; // The stored settings cannot be read.
  const scored =
    kind === "actions" ? [] : [lossName(loss), kind === "point" ? "point forecasts" : kind];
  return [
    `rule ${rule}`,
    tuning,
    ...scored,
    experts > 0 && counted(experts, expertNoun({ kind })),
    partitions > 1 && counted(partitions, "partition"),
  ];
}

function taskPage(source) {
  const colours = palette();
  const [heading, notes, tiles] = [el("header.page"), el(".notes"), el("section.tiles")];
  const forecasts = forecastsPanels(source, colours);
  const panels = [
    forecasts,
    curvesPanels(colours),
    expertsPanel(colours, source.changeExpert),
    groupsPanel("series", forecasts.showGroup),
    groupsPanel("horizon", forecasts.showGroup),
    calibrationPanel(),
    changesPanel(),
    eventsPanel(),
  ];
  const grid = el(
    ".grid",
    { hidden: true },
    panels.map((panel) => panel.nodes),
  );
  return {
    node: el("", heading, notes, tiles, grid),
    notes,
    grid,
    destroy: () => panels.forEach((panel) => panel.destroy?.()),
    // Resolves to whether everything could be drawn.
    async update(task) {
      grid.hidden = false;
      const names = Object.keys(task.curves?.weights ?? {});
      colours.assign(
        names.length ? names : Object.keys(task.summary.experts).slice(0, PALETTE_SIZE),
      );
      const experts = Object.keys(task.summary.experts).length;
      refill(
        heading,
        pageHeading(task.title, settingsFacts(task.settings, experts, task.captions.tuning)),
      );
      refill(tiles, verdictTiles(task));
      return !(await Promise.all(panels.map((panel) => panel.update(task)))).includes(false);
    },
  };
}
