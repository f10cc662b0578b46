async function drawPrediction(section, curves) {
  const [chart, legend] = [".predicted", ".legend"].map((name) => section.querySelector(name));
  chart.hidden = !curves || !(await explorers[0].plotly);
  legend.replaceChildren();
  if (chart.hidden) return;
  const { recorded, predicted, capacity, room, step } = curves;
  const highest = Math.max(...predicted.reserved, ...recorded.allocated);
  const top = Math.max(highest, capacity ?? 0);
  const size = sizeUnit(top / 2);
  const lines = [
    ["recorded tensors", recorded.allocated, "libraries", { fill: "tozeroy" }, 1],
    ["predicted tensors", predicted.allocated, "tensors", {}, 2.5],
    ["predicted with the cache", predicted.reserved, "buffer", {}, 1.5],
  ];
  const traces = lines.map(([name, bytes, look, extra, width]) => ({
    name, x: bytes.map((_, point) => (100 * point) / bytes.length), y: bytes.map((each) => each / size.size), text: bytes.map(formatSize),
    mode: "lines", line: { shape: "hv", width, color: colourOf("--colour", `is-${look}`) }, hovertemplate: "%{text}", ...extra,
  }));
  const error = colourOf("--error");
  const limits = [[capacity, "dash", "bottom", "capacity"], [room === capacity ? null : room, "dot", "top", "room for tensors and cache"]].filter(([bytes]) => bytes);
  const { axis, layout } = chartLook(chart);
  await Plotly.react(chart, traces, {
    ...layout,
    hovermode: "x unified",
    dragmode: false,
    shapes: limits.map(([bytes, dash]) => ({ type: "line", xref: "paper", x0: 0, x1: 1, y0: bytes / size.size, y1: bytes / size.size, line: { color: error, width: 1, dash } })),
    annotations: limits.map(([bytes, , yanchor, name]) => (
      { xref: "paper", x: 0, xanchor: "left", y: bytes / size.size, yanchor, showarrow: false, text: `${name} ${formatSize(bytes)}`, font: { color: error, size: 11 } })),
    xaxis: { ...axis, showgrid: false, fixedrange: true, ticksuffix: "%", hoverformat: ".0f", title: { text: `through the events of step ${step}`, standoff: 6 } },
    yaxis: { ...axis, range: [0, (top * 1.1) / size.size], ticksuffix: ` ${size.name}`, fixedrange: true },
  }, CHART_SETTINGS);
  legend.replaceChildren(...lines.map(([name, , look]) => make("span", { class: `is-${look}` }, name)));
}

function startWhatIf(run) {
  const section = document.getElementById("whatif");
  const form = section.querySelector("form");
  const answering = new Answering(section, predict);
  let drawn = null;

  function predict() {
    const typed = [...new FormData(form)].map(([name, value]) => [name, value.trim()]).filter(([, value]) => value);
    view.set({ if: String(new URLSearchParams(typed)) || null });
    return answering.fetch(`/runs/${run}/prediction`, Object.fromEntries(typed), ({ curves }) => drawPrediction(section, (drawn = curves)));
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    predict();
  });
  document.addEventListener("themed", () => drawPrediction(section, drawn));
  document.addEventListener("refreshed", () => (section.parentElement.hidden = !embedded("data").replays));
  const linked = [...new URLSearchParams(view.get("if") ?? "")].filter(([name]) => form.elements.namedItem(name));
  for (const [name, value] of linked) form.elements.namedItem(name).value = value;
  if (linked.length) predict();
}
