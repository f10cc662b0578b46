const explorers = [];
const redraw = () => Promise.all(explorers.map((explorer) => explorer.draw()));

function startExplorers(data) {
  const roots = document.querySelectorAll(".explorer");
  if (!roots.length) return;
  const plotly = loadPlotly();
  (data.sides ?? [data]).forEach((side, turn) => {
    const source = side.run ? serviceSource(side) : fileSource(side);
    explorers.push(new Explorer(roots[turn], source, plotly, data.sides ? `${"ab"[turn]}.` : ""));
  });
  for (const explorer of explorers) explorer.peers = explorers.filter((other) => other !== explorer);
  redraw().then(() => document.body.setAttribute("data-ready", ""));
}

function startTheme() {
  const dark = matchMedia("(prefers-color-scheme: dark)");
  const root = document.documentElement;
  const apply = () => (root.dataset.theme = view.get("theme") ?? (dark.matches ? "dark" : "light"));
  apply();
  dark.addEventListener("change", () => apply() && redraw());
  document.getElementById("theme").addEventListener("click", () => {
    view.set({ theme: root.dataset.theme === "dark" ? "light" : "dark" });
    apply();
    redraw();
  });
}

document.addEventListener("click", (event) => {
  const place = event.target.closest("[data-place]")?.dataset.place;
  if (place && Object.hasOwn(explorers[0].source.places, place)) {
    explorers[0].show(place);
    document.getElementById("timeline").scrollIntoView({ behavior: "smooth" });
  }
  // Following a link to a section would replace the view that the address holds.
  const section = event.target.closest("a[href^='#']");
  if (section) {
    event.preventDefault();
    document.querySelector(section.getAttribute("href")).scrollIntoView({ behavior: "smooth" });
  }
});
addEventListener("hashchange", redraw);

startTheme();
startExplorers(embedded("data"));
if (typeof startService === "function") startService(embedded("data"));
