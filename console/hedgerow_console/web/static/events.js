// Counts of the events that did not go as usual, and the latest of them with their reasons.

const EVENT_CHARACTERS = 300;

// A note that was never a whole event is put back together from its parts.
function eventText({ event, round, series, horizon, values, outcome }) {
  const parts = {
    round,
    series: series || undefined,
    horizon: horizon || undefined,
    values,
    outcome,
  };
  const text = event ?? JSON.stringify(parts);
  return text.length > EVENT_CHARACTERS ? `${text.slice(0, EVENT_CHARACTERS)}…` : text;
}

function eventsPanel() {
  const panel = card("events", "Unusual events");
  return {
    nodes: [panel.node],
    // The worker's notes go further back. Without them, the summary's few notices are shown.
    update({ summary, notes, now_ms }) {
      const counts = Object.entries(WORDING.counts)
        .filter(([field]) => summary[field] || WORDING.alwaysCounted.includes(field))
        .map(([field, label]) => figure(capital(label), count(summary[field])));
      const notices = summary.notices
        .filter(({ kind }) => !notes?.some((note) => note.kind === kind))
        .reverse();
      const items = [...(notes ?? []), ...notices].map((note) =>
        el(
          "li",
          el(`span.pill.${note.kind === "rejected" ? "bad" : "warn"}`, note.kind),
          el("", el("p", note.reason), el("code", eventText(note))),
          note.time_ms && el("span.remark", age(note.time_ms, now_ms)),
        ),
      );
      refill(
        panel.about,
        items.length
          ? "The latest of each kind, newest first."
          : "None has been late, unmatched or rejected.",
      );
      refill(panel.body, el("dl.figures", counts), items.length > 0 && el("ul.notices", items));
    },
  };
}
