// Starts the dashboard: picks the screen by the address, and keeps it up to date while it is seen.

const POLL_MS = 2000;
const RESTS_PER_REFRESH = 10; // A slow server is asked less often.
const LONGEST_REST_MS = 10000;

function notFound(message) {
  return el(
    "section.card.welcome",
    el("h2", "Not found"),
    el("p", `${capital(message)}.`),
    el("p", el("a", { href: "#/" }, "See all tasks")),
  );
}

function start() {
  // A proxy may serve this page at /prefix, from where relative addresses would miss the prefix.
  if (!location.pathname.endsWith("/"))
    history.replaceState(null, "", `${location.pathname}/${location.hash}`);
  const signOut = button(
    "Sign out",
    () => request("session", { method: "DELETE" }).then(poll, poll),
    {
      className: "link",
      hidden: true,
    },
  );
  const { main, banner, state } = frame("#/", [
    el("a", { href: "#/" }, "Tasks"),
    el("a", { href: "docs" }, "API"),
    signOut,
  ]);
  let [screen, timer, turn, lastGood, access] = [null, null, 0, null, null];

  function show(node) {
    if (node.parentNode !== main) fill(main, node);
  }

  function tell(tone, word, problem) {
    refill(state, el(`span.${tone}`, word));
    refill(banner, problem);
    main.classList.toggle("stale", Boolean(problem));
  }

  async function poll() {
    clearTimeout(timer);
    const [mine, began] = [++turn, performance.now()];
    const [{ reason: error }] = await Promise.allSettled([screen.refresh()]);
    if (mine !== turn) return;
    if (!error) {
      show(screen.node);
      lastGood = new Date();
      tell("good", "Live");
      access ??= await request("dashboard/access").catch(() => null);
      if (mine !== turn) return;
      signOut.hidden = !access?.needs_token;
    } else if (error.status === 401) {
      signOut.hidden = true;
      tell("warn", "Signed out");
      return show(tokenForm(poll));
    } else if (error.status === 404 || error.status === 422) {
      tell("good", "Live");
      refill(main, notFound(error.message));
    } else {
      const since = lastGood ? ` What you see is from ${lastGood.toLocaleTimeString()}.` : "";
      tell(
        "bad",
        "Disconnected",
        `${capital(error.message.replace(/\.$/, ""))}. Trying again.${since}`,
      );
    }
    const rest = Math.min(
      Math.max(POLL_MS, RESTS_PER_REFRESH * (performance.now() - began)),
      LONGEST_REST_MS,
    );
    timer = setTimeout(() => document.hidden || poll(), error ? POLL_MS : rest);
  }

  async function route() {
    await signInFromAddress();
    const [, kind, spelt] = location.hash.match(/^#\/(tasks|jobs)\/([^?]+)/) ?? [];
    const name = new URLSearchParams(`name=${spelt}`).get("name"); // This decoding never throws.
    screen?.destroy?.();
    document.querySelector("dialog")?.close();
    screen = kind ? { tasks: taskScreen, jobs: jobScreen }[kind](name, poll) : overviewScreen();
    document.title = `${screen.title} · Hedgerow`;
    lastGood = null;
    fill(main, screen.node);
    scrollTo(0, 0);
    poll();
  }

  addEventListener("hashchange", route);
  document.addEventListener(
    "visibilitychange",
    () => document.hidden || !screen || main.querySelector(".welcome form") || poll(),
  );
  route();
}

start();
