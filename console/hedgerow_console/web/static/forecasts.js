// The card of one series' forecasts: which series and rounds it shows, and which one is explained.

const SPANS = [30, 100, 1000];

// `source` has search(text), track(key, count) and round(key, name), live or from a report.
function forecastsPanels(source, colours) {
  const state = {
    key: source.key,
    span: null,
    track: null,
    pinned: null,
    task: null,
    turn: 0,
  };
  const picker = seriesPicker(source.search, (key) => {
    Object.assign(state, { key, pinned: null });
    source.onPick?.(key);
    load();
  });
  const spans = SPANS.map((span) =>
    button(count(span), () => load(span), { title: `Show the last ${count(span)} rounds` }),
  );
  const panel = card("forecasts", "Forecasts and outcomes", picker.node, el(".segments", spans));
  const chart = new Chart(300, "Forecasts against outcomes");
  const breakdown = breakdownPanel(colours, {
    step: (by) => pin(Math.max(0, Math.min(marked() + by, state.track.rounds.length - 1))),
    unpin: () => pin(-1),
  });

  // The round that was clicked, or else the latest that has its outcome.
  function marked() {
    const { rounds, states } = state.track;
    if (state.pinned !== null) return rounds.indexOf(state.pinned);
    return states.includes("filed") ? states.lastIndexOf("filed") : rounds.length - 1;
  }

  function pin(place) {
    state.pinned = state.track.rounds[place] ?? null;
    attempt(draw);
  }

  async function draw(isLatest) {
    const { track, task, key } = state;
    showChart(panel, chart, { ...forecastSpec(track, task), marked: marked(), pick: pin });
    const name = state.pinned ?? track.rounds[marked()];
    if (marked() < 0) return; // The round that was clicked has scrolled away, and stays on show.
    try {
      const explained = await source.round(key, name);
      if (isLatest()) breakdown.show(explained, task, state.pinned !== null);
    } catch (error) {
      if (error.status !== 404) throw error;
      if (isLatest()) breakdown.blank(`${capital(error.message)}.`);
    }
  }

  function blank(message) {
    showChart(panel, chart, null, message);
    breakdown.blank();
  }

  // Of several requests on their way, only the latest is drawn.
  async function attempt(action) {
    const turn = ++state.turn;
    try {
      await action(() => turn === state.turn);
    } catch (error) {
      if (turn === state.turn && (!error.transient || !state.track))
        blank(`${capital(error.message)}.`);
      return false;
    }
  }

  function load(span = state.span) {
    state.span = span;
    spans.forEach((each, place) => (each.ariaPressed = SPANS[place] === span));
    return attempt(async (isLatest) => {
      const { found, total } = await source.search("");
      if (!state.key || total === 1) state.key = found[0];
      picker.show(state.key, total);
      const which = total > 1 ? `One of ${count(total)} series` : "The latest rounds";
      refill(panel.about, state.key && `${which}. Click a round to explain it.`);
      if (!state.key) return blank("Forecasts appear here as predictions arrive.");
      const track = await source.track(state.key, span);
      if (!isLatest()) return;
      if (!track.rounds.length) return blank("The history holds no round of this series.");
      state.track = track;
      await draw(isLatest);
    });
  }

  return {
    nodes: [panel.node, breakdown.node],
    destroy: () => (state.turn++, chart.destroy()),
    update(task) {
      state.task = task;
      const { kind } = task.settings;
      const bars = kind === "probabilities" && task.summary.labels.length > 0;
      refill(panel.heading, kind === "actions" ? "Losses" : "Forecasts and outcomes");
      if (task.unchanged) return;
      if (task.unavailable) return state.track ?? blank(task.unavailable);
      return load(state.span ?? SPANS[bars || innerWidth < 600 ? 0 : 1]);
    },
  };
}
