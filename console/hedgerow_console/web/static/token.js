// Signing in: from an address that has the server's token, or from a form that asks for it.

// The server trades the token for a cookie, so the page never stores it.
function signIn(token) {
  return request("session", { method: "POST", headers: { Authorization: `Bearer ${token}` } });
}

// Takes any token out of the address bar, and signs in with it. If that fails, the form shows.
async function signInFromAddress() {
  const [, screen, query] = location.hash.match(/^([^?]*)\??(.*)/);
  const parameters = new URLSearchParams(query);
  const token = parameters.get("token");
  if (token === null) return;
  parameters.delete("token");
  history.replaceState(null, "", `${screen}?${parameters}`.replace(/\?$/, ""));
  await signIn(token).catch(() => {});
}

function tokenForm(onAccepted) {
  const input = el("input", {
    type: "password",
    ariaLabel: "Token",
    placeholder: "Token",
    required: true,
  });
  const problem = el("p.problem", { role: "alert" });
  async function onsubmit(event) {
    event.preventDefault();
    try {
      await signIn(input.value.trim());
      onAccepted();
    } catch (error) {
      fill(
        problem,
        error.status === 401 ? "That is not this server’s token." : capital(error.message),
      );
    }
  }
  queueMicrotask(() => input.focus());
  return el(
    "section.card.welcome",
    el("h2", "This server needs its token"),
    el("p", "Run ", el("code", "hedgerow token"), " where the server runs, and paste it here."),
    el("form", { onsubmit }, input, el("button.primary", "Sign in")),
    problem,
  );
}
