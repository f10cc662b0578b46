// Draws the curves that came with a what-if answer.
function drawPrediction(figure) {
  const { recorded, predicted, capacity, available } = embedded("curves");
  const lines = [
    ["recorded tensors", recorded.allocated, "libraries", "filled"],
    ["predicted tensors", predicted.allocated, "tensors", "thick"],
    ["predicted with the cache", predicted.reserved, "buffer", ""],
  ];
  const percentages = predicted.allocated.map((_, point, all) => (100 * point) / all.length);
  const describe = (position) => {
    const point = percentages.findLastIndex((each) => each <= position);
    return [make("small", {}, `${Math.round(position)}%`), ...lines.map(([name, bytes, look]) => tooltipLine(name, formatSize(bytes[point]), look))];
  };
  const chart = new Chart(figure.querySelector(".chart"), { describe });
  chart.reset([0, 100], 1.1 * Math.max(...predicted.reserved, ...recorded.allocated, capacity ?? 0), { size: 1, suffix: "%" });
  for (const [name, bytes, look, style] of lines) chart.curve(name, percentages, bytes, `${style} is-${look}`);
  if (capacity) chart.limit("capacity", capacity);
  if (available && available !== capacity) chart.limit("available for tensors and cache", available, { below: true });
  figure.querySelector(".legend").replaceChildren(...lines.map(([name, , look]) => swatch(name, look)));
}

function startWhatIf(run) {
  const section = document.getElementById("whatif");
  const form = section.querySelector("form");
  const answer = section.querySelector(".answer");
  let shown = null; // the address's `if` for that answer

  async function predict() {
    const typed = [...new FormData(form)].map(([name, value]) => [name, value.trim()]).filter(([, value]) => value);
    view.set({ if: (shown = String(new URLSearchParams(typed)) || null) });
    const json = Object.fromEntries(typed);
    if (json.batch_size?.toLowerCase() === "largest") Object.assign(json, { batch_size: null, largest_batch: true });
    const isShown = await showAnswer(answer, (format) => request(`/api/v1/runs/${run}/whatif?format=${format}`, { json }));
    if (isShown) section.querySelectorAll("figure").forEach(drawPrediction);
  }

  function restore() {
    if (view.get("if") === shown) return;
    const linked = new URLSearchParams((shown = view.get("if")) ?? "");
    for (const field of form.querySelectorAll("[name]")) field.value = linked.get(field.name) ?? "";
    if (linked.size) predict();
    else showAnswer(answer, async () => null);
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    predict();
  });
  section.querySelector(".stale button").addEventListener("click", predict);
  addEventListener("hashchange", restore);
  restore();
}
