// Requests to the server. Addresses are relative, so the page also works behind a path prefix.

const REQUEST_TIMEOUT_MS = 15000;

// A failure has the reply's `status`, or 0 without one, and is `transient` if a retry may succeed.
async function request(path, options = {}, read = (reply) => reply.json()) {
  let [status, message] = [0, "the server does not answer"];
  try {
    const reply = await fetch(path, {
      signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
      ...options,
    });
    if (reply.ok) return reply.status === 204 ? null : await read(reply);
    [status, message] = [reply.status, `the server replied ${reply.status}`];
    message = (await reply.json()).error ?? message;
  } catch {
    // What is known of the failure is already in the message.
  }
  throw Object.assign(new Error(message), { status, transient: status === 0 || status >= 500 });
}

// Resolves to the reply, whose body is not read.
function post(path, document) {
  const headers = { "Content-Type": "application/json" };
  return request(path, { method: "POST", headers, body: JSON.stringify(document) }, (all) => all);
}

function askAbout(task, subject, parameters = {}) {
  return request(
    `dashboard/tasks/${encodeURIComponent(task)}${subject}?${new URLSearchParams(parameters)}`,
  );
}
