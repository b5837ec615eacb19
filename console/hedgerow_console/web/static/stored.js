// The page of a finished report or comparison, which asks nothing of a server.

const MATCHES_SHOWN = 50;

function sliceOf(track, from, to) {
  const cut = (list) => list.slice(from, to);
  const byRound = ["rounds", "states", "lower", "upper", "outcomes", "breakdowns"];
  return {
    ...track,
    ...Object.fromEntries(byRound.map((name) => [name, cut(track[name])])),
    forecasts: track.forecasts.map(cut),
    marks: track.marks
      .filter(([place]) => place > from && place < to)
      .map(([place, what]) => [place - from, what]),
  };
}

// As `matcher` in hedgerow/schema/key_names.py.
const keyHas = (key, text) =>
  `${seriesName(key)}\n${key.join(" ")}`.toLowerCase().includes(text.trim().toLowerCase());

// A round by its id, or the first from a date on.
function placeOf({ rounds }, text) {
  const plain = (time) => time.replace("T", " ");
  const isDate = (time) => /^\d{4}-\d\d/.test(time);
  if (rounds.includes(text)) return rounds.indexOf(text);
  if (isDate(text) && isDate(rounds[0]) && plain(rounds[0]).slice(0, text.length) <= plain(text)) {
    const place = rounds.findIndex((round) => plain(round) >= plain(text));
    return place < 0 ? rounds.length - 1 : place;
  }
  throw missing(`this report has no round “${text}”; it goes back to ${rounds[0]}`);
}

const missing = (message) => Object.assign(new Error(message), { status: 404 });

function storedSource({ tracks, series: all }) {
  function find([series, horizon]) {
    const found = tracks.find((track) => track.series === series && track.horizon === horizon);
    if (!found) throw missing("this report does not hold the rounds of this series");
    return found;
  }
  const remark =
    all > tracks.length
      ? `This report holds the first ${count(tracks.length)} of ${count(all)} series.`
      : undefined;
  return {
    async search(text) {
      const matching = tracks
        .map(({ series, horizon }) => [series, horizon])
        .filter((key) => keyHas(key, text));
      const isExact = (key) => key[0] === text || seriesName(key) === text;
      const found = matching.sort((a, b) => isExact(b) - isExact(a)).slice(0, MATCHES_SHOWN);
      return { found, more: matching.length > found.length, total: tracks.length, remark };
    },
    async track(key, rounds, around) {
      const track = find(key);
      const place = around ? placeOf(track, around) : Infinity;
      const from = Math.max(0, Math.min(place - rounds / 2, track.rounds.length - rounds));
      return { ...sliceOf(track, from, from + rounds), found: track.rounds[place] };
    },
    async round(key, name) {
      const place = find(key).rounds.indexOf(name);
      return sliceOf(find(key), place, place + 1);
    },
  };
}

const resultPage = (title, result) =>
  result.rules ? comparisonPage(title, result) : taskPage(storedSource(result));
