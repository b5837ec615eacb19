// The latest changes of a task's experts and settings.

const CHANGE_COLUMNS = [
  ["When", "when", ([when]) => when],
  ["Change", "what", ([, what]) => capital(what)],
];

function changesPanel() {
  const panel = card("changes", "Changes");
  return {
    nodes: [panel.node],
    update({ captions: { changes } }) {
      panel.node.hidden = !changes.length;
      refill(panel.about, "The latest, newest first.");
      refill(panel.body, table(CHANGE_COLUMNS, changes));
    },
  };
}
