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

// A link can name the theme. Otherwise it is the one last chosen, and else the system's.
function startTheme() {
  const dark = matchMedia("(prefers-color-scheme: dark)");
  const root = document.documentElement;
  const remembered = (use) => {
    try {
      return use(localStorage);
    } catch {
      return null; // a browser can forbid storage
    }
  };
  const usual = () => view.get("theme") ?? remembered((storage) => storage.getItem("memtrace-theme")) ?? (dark.matches ? "dark" : "light");
  const apply = (theme) => {
    root.dataset.theme = theme;
    document.dispatchEvent(new Event("themed"));
    redraw();
  };
  apply(usual());
  dark.addEventListener("change", () => apply(usual()));
  document.getElementById("theme").addEventListener("click", () => {
    const theme = root.dataset.theme === "dark" ? "light" : "dark";
    if (view.get("theme")) view.set({ theme: null });
    remembered((storage) => storage.setItem("memtrace-theme", theme));
    apply(theme);
  });
}

document.addEventListener("click", (event) => {
  const { place, ...instant } = event.target.closest("[data-place]")?.dataset ?? {};
  if (place && Object.hasOwn(explorers[0].source.places, place)) {
    explorers[0].show(place, instant);
    document.getElementById("timeline").scrollIntoView({ behavior: "smooth" });
  }
  // Following a link to a section would replace the view that the address holds.
  const section = event.target.closest("a[href^='#']");
  if (section) {
    event.preventDefault();
    document.querySelector(section.getAttribute("href"))?.scrollIntoView({ behavior: "smooth" });
  }
});
addEventListener("hashchange", redraw);

startTheme();
startExplorers(embedded("data"));
if (typeof startService === "function") startService(embedded("data"));
