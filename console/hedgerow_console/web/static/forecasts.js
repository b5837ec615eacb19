// The card of one series' forecasts: which series and rounds it shows, and which one is explained.

const SPANS = [30, 100, 1000];

// `source` has search(text), track(key, count, around) and round(key, name), live or from a report.
function forecastsPanels(source, colours) {
  const { key, round } = addressedView();
  // `pinned` is the round that was asked for. A `track` is always of the `key`, or else null.
  const state = { key, pinned: round, span: null, track: null, task: null };
  Object.assign(state, { turn: 0, finished: 0, whole: false });
  const picker = seriesPicker(source.search, showSeries);
  const spans = SPANS.map((span) =>
    button(count(span), () => load(span), { title: `Show ${count(span)} rounds` }),
  );
  const panel = card("forecasts", "Forecasts and outcomes", picker.node, el(".segments", spans));
  const chart = new Chart(300, "Forecasts against outcomes");
  const breakdown = breakdownPanel(colours, { step, goTo, unpin: () => goTo(null) });

  function showSeries(wanted) {
    Object.assign(state, { key: wanted, pinned: null, track: null });
    picker.show(wanted);
    addressView(wanted, null);
    setLoading(true);
    return load();
  }

  // Hides what belongs to another series, and keeps its room.
  function setLoading(loading) {
    for (const { node } of [panel, breakdown]) node.ariaBusy = loading;
  }

  // The round that was asked for, or else the latest that has its outcome.
  function marked() {
    const { rounds, states } = state.track;
    if (state.pinned !== null) return rounds.indexOf(state.pinned);
    return states.includes("filed") ? states.lastIndexOf("filed") : rounds.length - 1;
  }

  function pin(place) {
    state.pinned = state.track.rounds[place] ?? state.pinned;
    return attempt(draw);
  }

  // At either end of the chart, it first brings in the rounds beyond.
  async function step(by) {
    if (!state.track) return;
    const from = state.track.rounds[marked()];
    if (!(marked() + by in state.track.rounds) && (await goTo(from)) === false) return;
    if (state.track) await pin(marked() + by);
  }

  // Takes an id or a date, or null for the latest. What is not found leaves the page as it is.
  async function goTo(text) {
    if (text === null) return ((state.pinned = null), load());
    return attempt(async (isLatest) => {
      try {
        const track = await source.track(state.key, state.span, text);
        if (!isLatest()) return;
        Object.assign(state, { track, pinned: track.found });
      } catch (error) {
        if (isLatest()) breakdown.complain(error.message);
        return false;
      }
      await draw(isLatest);
    });
  }

  async function draw(isLatest) {
    const { track, task, key, pinned } = state;
    if (pinned !== null || addressedView().round) addressView(key, pinned);
    showChart(panel, chart, { ...forecastSpec(track, task), marked: marked(), pick: pin });
    const explained = await source.round(key, track.rounds[marked()]);
    if (isLatest()) breakdown.show(explained, task, pinned !== null);
  }

  function blank(message) {
    state.track = null;
    showChart(panel, chart, null, message);
    breakdown.blank();
  }

  // Of several requests on their way, only the latest is drawn. What fails is tried at each poll.
  async function attempt(action) {
    const turn = ++state.turn;
    const isLatest = () => turn === state.turn;
    state.whole = false;
    try {
      const result = await action(isLatest);
      if (isLatest()) state.whole = true;
      return result;
    } catch (error) {
      const isOfAnother = panel.node.ariaBusy === "true";
      if (isLatest() && (!error.transient || isOfAnother || !state.track))
        blank(`${capital(error.message)}.${error.transient ? " Trying again." : ""}`);
      return false;
    } finally {
      if (isLatest()) (setLoading(false), (state.finished = turn));
    }
  }

  // The latest rounds, unless the one that was asked for is not among them.
  async function wantedTrack() {
    const { key, span, pinned, track } = state;
    if (pinned === null || !track?.found) {
      const latest = await source.track(key, span);
      if (pinned === null || latest.rounds.includes(pinned)) return latest;
    }
    return source.track(key, span, pinned).catch((error) => {
      if (error.status !== 404) throw error;
      breakdown.complain(error.message);
      return source.track(key, span).then((latest) => ({ ...latest, lost: true }));
    });
  }

  function load(span = state.span) {
    state.span = span;
    spans.forEach((each, place) => (each.ariaPressed = SPANS[place] === span));
    return attempt(async (isLatest) => {
      const { found, total } = await source.search("");
      if (!isLatest()) return;
      if (!state.key || total === 1) state.key = found[0];
      picker.show(state.key, total);
      const which = total > 1 ? `One of ${count(total)} series. ` : "";
      refill(panel.about, state.key && `${which}Click a round to explain it.`);
      if (!state.key) return blank("Forecasts appear here as predictions arrive.");
      const track = await wantedTrack();
      if (!isLatest()) return;
      if (!track.rounds.length) return blank("The history holds no round of this series.");
      Object.assign(state, { track, pinned: track.lost ? null : (track.found ?? state.pinned) });
      await draw(isLatest);
    });
  }

  // Rounds long settled are not read again at each poll, since they may be in the archive.
  function isOfThePast({ found, states, rounds }) {
    const isFull = rounds.length - rounds.indexOf(found) >= state.span / 2;
    return found && isFull && states.every((each) => each === "filed");
  }

  return {
    nodes: [panel.node, breakdown.node],
    destroy: () => (state.turn++, chart.destroy()),
    // Takes a series, or a horizon, and keeps the other part of the key if that exists.
    async showGroup(by, name) {
      const [series, horizon] = state.key ?? ["", ""];
      const [wanted, part] = by === "series" ? [[name, horizon], 0] : [[series, name], 1];
      const among = async (key) =>
        (await source.search(seriesName(key)).catch(() => ({ found: [] }))).found;
      const near = [...(await among(wanted)), ...(await among(wanted.with(1 - part, "")))];
      const same = near.filter((key) => key[part] === name);
      panel.node.scrollIntoView({ block: "center" });
      return showSeries(
        same.find((key) => key[1 - part] === wanted[1 - part]) ?? same[0] ?? wanted,
      );
    },
    update(task) {
      state.task = task;
      const { kind } = task.settings;
      const bars = kind === "probabilities" && task.summary.labels.length > 0;
      refill(panel.heading, kind === "actions" ? "Losses" : "Forecasts and outcomes");
      if (state.whole && (task.unchanged || (state.track && isOfThePast(state.track)))) return;
      if (task.unavailable) return state.track ? false : (blank(task.unavailable), false);
      if (state.turn !== state.finished) return false; // A poll must not overtake a click.
      return load(state.span ?? SPANS[bars || innerWidth < 600 ? 0 : 1]);
    },
  };
}
