// A search box for series. `search(text)` gives {found: [[series, horizon]], more, total}.

const TYPING_PAUSE_MS = 150;

function seriesName([series, horizon]) {
  const { between, horizon: word } = WORDING.keyName;
  return [series, horizon && word + horizon].filter(Boolean).join(between) || phrase("unnamed");
}

function seriesPicker(search, onPick) {
  const list = el("ul.options", { id: "series-options", role: "listbox", hidden: true });
  const input = el("input", {
    type: "text",
    role: "combobox",
    ariaLabel: "Series",
    autocomplete: "off",
    spellcheck: false,
  });
  input.setAttribute("aria-controls", list.id);
  let [found, active, chosen, asked, timer] = [[], 0, null, 0, null];
  let listedFor = null; // The text that `found` answers.

  function draw(remark) {
    const options = found.map((key, place) =>
      el(
        "li",
        { id: `series-${place}`, role: "option", onclick: () => pick(key) },
        el("bdi", seriesName(key)),
      ),
    );
    fill(list, options, remark && el("li.remark", remark));
    [list.hidden, input.ariaExpanded] = [false, true];
    move(0);
  }

  function move(place) {
    active = Math.max(0, Math.min(place, found.length - 1));
    found.forEach((_, each) => (list.children[each].ariaSelected = each === active));
    list.children[active]?.scrollIntoView({ block: "nearest" });
    input.setAttribute("aria-activedescendant", `series-${active}`);
  }

  async function look() {
    clearTimeout(timer);
    const [turn, text] = [++asked, input.value];
    const matches = await search(text).catch((error) => ({
      found: [],
      remark: error.message,
    }));
    if (turn !== asked) return;
    [found, listedFor] = [matches.found, text];
    const usual = matches.more
      ? "Type more to narrow the list."
      : !found.length && "No series has that in its name.";
    draw(matches.remark ?? usual);
  }

  function pick(key) {
    chosen = key;
    input.blur();
    onPick(key);
  }

  function rest() {
    asked++;
    clearTimeout(timer);
    [list.hidden, input.ariaExpanded, input.value] = [
      true,
      false,
      chosen ? seriesName(chosen) : "",
    ];
  }

  input.onblur = rest;
  input.onfocus = () => {
    input.value = "";
    look();
  };
  input.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(look, TYPING_PAUSE_MS);
  };
  input.onkeydown = async ({ key }) => {
    if (key === "ArrowDown" || key === "ArrowUp") move(active + (key === "ArrowDown" ? 1 : -1));
    if (key === "Escape") input.blur();
    if (key !== "Enter") return;
    if (listedFor !== input.value) await look();
    if (listedFor === input.value && found[active]) pick(found[active]);
  };
  list.onmousedown = (event) => event.preventDefault(); // Keeps the focus until the click.

  const node = el(".picker", { hidden: true }, input, list);
  return {
    node,
    show(key, total) {
      [chosen, input.title] = [key, key ? seriesName(key) : ""];
      if (known(total))
        [node.hidden, input.placeholder] = [total < 2, `Search ${count(total)} series`];
      if (document.activeElement !== input) rest();
    },
  };
}
