const explorers = [];
const redraw = () => Promise.all(explorers.map((explorer) => explorer.draw()));

function startExplorers(data) {
  document.querySelectorAll(".explorer").forEach((root, index) => {
    const side = data.sides?.[index] ?? data;
    explorers.push(new Explorer(root, side.run ? serviceSource(side) : fileSource(side), data.sides ? `${"ab"[index]}.` : ""));
  });
  for (const explorer of explorers) explorer.peers = explorers.filter((other) => other !== explorer);
  redraw().then(() => document.body.setAttribute("data-ready", ""));
}

// The style sheet follows the system's theme until one is chosen.
function startTheme() {
  const root = document.documentElement;
  const withStorage = (use) => {
    try {
      return use(localStorage);
    } catch {
      return null; // a browser can forbid storage
    }
  };
  root.dataset.theme = withStorage((storage) => storage.getItem("memtrace-theme")) ?? "";
  document.getElementById("theme").addEventListener("click", () => {
    const isDark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    root.dataset.theme = isDark ? "light" : "dark";
    withStorage((storage) => storage.setItem("memtrace-theme", root.dataset.theme));
  });
}

document.addEventListener("click", (event) => {
  const { place, ...choices } = event.target.closest("[data-place]")?.dataset ?? {};
  if (place && Object.hasOwn(explorers[0].source.places, place)) {
    explorers[0].show(place, choices);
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
addEventListener("resize", () => explorers.forEach((explorer) => explorer.drawTimeline())); // the axes have space for more or fewer labels

startTheme();
startExplorers(embedded("data"));
if (typeof startService === "function") startService(embedded("data"));
