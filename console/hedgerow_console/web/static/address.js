// The series and round that a page shows, kept in its address so that a link leads back to them.

function addressedView() {
  const given = new URLSearchParams(location.hash.split("?")[1]);
  return {
    key: given.has("series") ? [given.get("series"), given.get("horizon") ?? ""] : null,
    round: given.get("round") || null,
  };
}

function addressView(key, round) {
  const given = new URLSearchParams({
    ...(key && { series: key[0], horizon: key[1] }),
    ...(round !== null && { round }),
  });
  const screen = location.hash.split("?")[0] || "#";
  history.replaceState(null, "", `${screen}?${given}`.replace(/\?$/, ""));
}
