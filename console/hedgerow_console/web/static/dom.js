// Builds elements. Strings only ever become text nodes, so no name can turn into markup.

// el("td.number", {title: "..."}, "text", child). The properties are optional.
function el(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag || "div");
  node.classList.add(...classes.filter(Boolean));
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (name === "style") Object.assign(node.style, value);
      else node[name] = value;
    }
  }
  return fill(node, ...children);
}

// A JSON document that page.py put into the page.
const embedded = (name) => JSON.parse(document.getElementById(name).textContent);

function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

// Like fill, but changes only what differs, so that focus, scrolling and selection survive.
function refill(node, ...children) {
  patch(node, fill(document.createElement("div"), ...children));
}

function patch(node, model) {
  const wanted = [...model.childNodes];
  while (node.childNodes.length > wanted.length) node.lastChild.remove();
  wanted.forEach((fresh, place) => {
    const old = node.childNodes[place];
    if (!old) return node.append(fresh);
    if (!old.cloneNode().isEqualNode(fresh.cloneNode())) return old.replaceWith(fresh);
    old.onclick = fresh.onclick;
    patch(old, fresh);
  });
}

function card(name, title, ...tools) {
  const parts = { heading: el("h2", title), about: el("p.about"), body: el(".body") };
  const header = el("header", el(".titles", parts.heading, parts.about), el(".tools", tools));
  return { ...parts, node: el(`section.card.${name}`, header, parts.body) };
}

function button(label, onclick, properties = {}) {
  return el("button", { type: "button", onclick, ...properties }, label);
}

function empty(...message) {
  return el(".empty", el("p", message));
}

// An item of a `dl.figures`.
function figure(label, value, remark) {
  return el("", el("dt", label), el("dd", value), remark && el("dd.remark", remark));
}

// A search box whose `matches(name)` ignores case.
function nameFilter(oninput) {
  const hint = "Filter by name";
  const input = el("input", {
    type: "search",
    placeholder: hint,
    ariaLabel: hint,
    hidden: true,
    oninput,
  });
  return { input, matches: (name) => name.toLowerCase().includes(input.value.toLowerCase()) };
}

// A see-through colour is painted `depth` times over.
function swatch(colour, shape = "", depth = 1) {
  const backgroundImage = Array(depth - 1)
    .fill("linear-gradient(currentColor 0 0)")
    .join();
  return el(`span.swatch.${shape}`, { style: { color: `var(--${colour})`, backgroundImage } });
}

function nameOf(name, colour) {
  return el("span.named", { title: name }, colour && swatch(colour), el("bdi", name));
}

function meter(share, colour) {
  const style = { width: `${100 * Math.min(Math.abs(share), 1)}%`, color: `var(--${colour})` };
  return el("span.meter", el("span", { style }));
}

// Each column is [heading, class, cell], and the class is "number" or "optional" or both.
function table(columns, rows, footer = []) {
  const line = (row) =>
    el(
      "tr",
      columns.map(([, kind, cell]) => el(`td.${kind}`, cell(row))),
    );
  return el(
    ".scroller",
    el(
      "table",
      el(
        "thead",
        el(
          "tr",
          columns.map(([name, kind]) => el(`th.${kind}`, { scope: "col" }, name)),
        ),
      ),
      el("tbody", rows.map(line)),
      footer.length > 0 && el("tfoot", footer.map(line)),
    ),
  );
}
