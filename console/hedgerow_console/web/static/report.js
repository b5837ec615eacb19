// Starts a report from the document inside its own file.

function unpacked(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length).map((_, place) => binary.charCodeAt(place));
  return new Response(
    new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")),
  ).json();
}

async function start() {
  const { title, notes, result, tracks } = embedded("report");
  const page = resultPage(title, { ...result, tracks: await unpacked(tracks) });
  const { main, state } = frame();
  fill(state, "Report");
  fill(page.notes, notes.length > 0 && noteLine(notes.join(" ")));
  fill(main, page.node);
  page.update({ ...result, title });
}

start();
