// A live task's page, kept up to date from the server.

const CALIBRATION_MS = 10000; // It changes slowly, and is the most work for the worker.

// `components` is how many numbers the page expects in a forecast.
function liveSource(task, components, refreshNow) {
  async function track(subject, [series, horizon], parameters) {
    const found = await askAbout(task, subject, { series, horizon, ...parameters });
    if (found.forecasts.length === components) return found;
    throw Object.assign(new Error("the task has just changed"), { transient: true });
  }
  return {
    search: (text) => askAbout(task, "/series", { text }),
    track: (key, count, around = "") => track("/track", key, { count, around }),
    round: (key, round) => track("/round", key, { round }),
    changeExpert: (expert) => openExpertDialog(task, expert, refreshNow),
  };
}

function howToFeed(task) {
  const ways = [
    el("code", `hedgerow feed ${task} FILE`),
    ", a Producer or the ",
    el("a", { href: "docs" }, "HTTP API"),
  ];
  return el("p.finding.even", el("b", "Nothing has come yet: "), "send events with ", ways);
}

// The page of one task, of one kind and with one set of classes or levels.
function liveTask(task, { labels }, refreshNow) {
  const page = taskPage(liveSource(task, labels.length || 1, refreshNow));
  const jobs = jobsPanel(task, refreshNow);
  page.grid.append(jobs.node);
  const answers = {};
  let [drawn, calibrated] = [null, { at: -Infinity }];

  // The worker is asked only when something has changed.
  async function askWorker(status, state) {
    if (status.error || !status.worker)
      return "This needs the task’s worker, which is not running.";
    const isDue =
      performance.now() > calibrated.at + CALIBRATION_MS || !answers.calibration?.rounds;
    const subjects = {
      curves: state !== drawn,
      groups: state !== drawn,
      marks: state !== drawn && status.changes.length > 0,
      notes: state !== drawn && status.late + status.unmatched + status.rejected > 0,
      calibration: state !== calibrated.state && isDue,
    };
    const wanted = Object.keys(subjects).filter((subject) => subjects[subject]);
    try {
      const found = await Promise.all(wanted.map((subject) => askAbout(task, `/${subject}`)));
      wanted.forEach((subject, place) => (answers[subject] = found[place]));
      if (subjects.calibration) calibrated = { at: performance.now(), state };
    } catch (error) {
      if (error.status !== 504) throw error;
      return "The worker is busy, and has not answered yet.";
    }
  }

  return {
    node: page.node,
    destroy: page.destroy,
    async update({ status, findings, rules, ...rest }) {
      const state = JSON.stringify(status);
      const unavailable = await askWorker(status, state);
      const unused = !status.backlog && !Object.keys(status.experts).length;
      refill(
        page.notes,
        findings.filter(({ kind }) => kind !== "worse").map(findingLine),
        unused && howToFeed(task),
      );
      const shown = { title: task, settings: status.settings, summary: status, findings };
      const [whole] = await Promise.all([
        page.update({ ...shown, ...rest, ...answers, unavailable, unchanged: state === drawn }),
        jobs.update(rules, status.settings.rule, rest.now_ms),
      ]);
      drawn = whole && !unavailable ? state : null;
    },
  };
}

// A task that has been made again shares only its name with the one before.
function taskScreen(task, refreshNow) {
  const node = el("");
  let [page, before] = [null, null];
  return {
    title: task,
    node,
    destroy: () => page?.destroy(),
    async refresh() {
      const answer = await askAbout(task, "");
      const { born, settings, labels } = { ...answer, ...answer.status };
      const shape = JSON.stringify([born, settings.kind, labels]);
      if (shape !== before?.shape) {
        if (before && born !== before.born) addressView(null, null);
        page?.destroy();
        [page, before] = [liveTask(task, answer.status, refreshNow), { shape, born }];
        fill(node, page.node);
      }
      await page.update(answer);
    },
  };
}
