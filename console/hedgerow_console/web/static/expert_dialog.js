// Pauses, resumes, pins or retires an expert, once the operator has confirmed it.

const CHANGE_WAIT_SECONDS = 5;

// For each change: the states that it suits, and what it does.
const EXPERT_CHANGES = {
  resume: [["paused", "retired"], "The rule gives it weight again."],
  unpin: [["pinned"], "The rule decides its weight again."],
  pause: [
    ["active", "pinned", "retired"],
    "It gets no weight and no round waits for it, but it is still scored.",
  ],
  pin: [
    ["active", "paused", "pinned", "retired"],
    "It gets this weight whenever it takes part, and the rule shares out the rest.",
  ],
  retire: [
    ["active", "paused", "pinned"],
    "It gets no weight, and is no longer reported as missing. Its record stays.",
  ],
};

function openExpertDialog(task, expert, refreshNow) {
  const types = Object.keys(EXPERT_CHANGES).filter((type) =>
    EXPERT_CHANGES[type][0].includes(expert.state),
  );
  const choices = types.map((type) => button(capital(type), () => choose(type)));
  const value = Math.round(100 * Math.min(Math.max(expert.weight, 0), 1));
  const weight = el("input", {
    type: "number",
    min: 0,
    max: 100,
    step: "any",
    required: true,
    value,
  });
  const [effect, pinning] = [el("p"), el("label", "Weight ", weight, " %")];
  const [problem, confirm] = [
    el("p.problem", { role: "alert" }),
    button("", send, { className: "primary" }),
  ];
  const close = button("Cancel", () => dialog.close());
  const dialog = el(
    "dialog",
    { onclose: () => dialog.remove() },
    el("h2", "Change ", el("bdi", expert.name)),
    el(".segments", choices),
    effect,
    pinning,
    problem,
    el(".controls", confirm, close),
  );
  let chosen;

  function choose(type) {
    [chosen, pinning.hidden] = [type, type !== "pin"];
    choices.forEach((each, place) => (each.ariaPressed = types[place] === type));
    fill(effect, EXPERT_CHANGES[type][1], " This takes effect at once in the live task.");
    fill(confirm, `${capital(type)} now`);
    fill(problem);
  }

  async function send() {
    const isPin = chosen === "pin";
    if (isPin && !weight.reportValidity()) return;
    const change = {
      type: chosen,
      expert: expert.name,
      ...(isPin && { weight: weight.value / 100 }),
    };
    confirm.disabled = true;
    try {
      const path = `tasks/${encodeURIComponent(task)}/changes?timeout=${CHANGE_WAIT_SECONDS}`;
      const { status } = await post(path, change);
      refreshNow();
      if (status !== 202) return dialog.close();
      fill(effect, "The change is stored, and takes effect when a worker reaches it.");
      fill(close, "Close");
    } catch (error) {
      fill(problem, `${capital(error.message)}.`);
      confirm.disabled = false;
    }
  }

  choose(types[0]);
  document.body.append(dialog);
  dialog.showModal();
}
