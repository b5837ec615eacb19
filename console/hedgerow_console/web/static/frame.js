// The bar across the top, and the choice of light or dark.

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

function setTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  dispatchEvent(new Event("themechange"));
}

function frame(home, links = []) {
  setTheme(prefersDark.matches);
  prefersDark.onchange = () => setTheme(prefersDark.matches);
  const flip = () => setTheme(document.documentElement.dataset.theme === "light");
  const logo = el("img", { src: document.querySelector("link[rel=icon]").href, alt: "" });
  const parts = {
    state: el(".state", { role: "status" }),
    banner: el(".banner"),
    main: el("main"),
  };
  const brand = home
    ? el("a.brand", { href: home }, logo, "Hedgerow")
    : el(".brand", logo, "Hedgerow");
  const hint = "Switch between light and dark";
  const theme = button("", flip, { className: "theme", title: hint, ariaLabel: hint });
  document.body.append(
    el("nav", el(".bar", brand, el(".links", links), parts.state, theme)),
    parts.banner,
    parts.main,
  );
  return parts;
}

function pageHeading(title, facts) {
  return [
    el("h1", el("bdi", title)),
    el(
      "ul.facts",
      facts.filter(Boolean).map((fact) => el("li", fact)),
    ),
  ];
}

const noteLine = (note) => el("p.finding.even", note);
