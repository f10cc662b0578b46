// From the bottom of the stack to its top: what changes least goes lowest.
const PART_ORDER = [
  "context", "libraries", "stray", "other", "shared", "pinned", "parameter", "buffer", "optimizer_state",
  "communication", "workspace", "loaded", "unknown", "tensors", "gradient", "kv_cache", "activation", "temporary", "cache",
];
const OUTSIDE_TENSORS = ["context", "libraries", "stray", "cache"];
const MEMBER_COLOURS = ["parameter", "gradient", "optimizer_state", "activation", "communication", "workspace", "buffer", "temporary"];

// On a phone, a drag over the chart must scroll the page.
const TOUCH_ONLY = matchMedia("(pointer: coarse) and (max-width: 640px)").matches;

// Plotly reads its labels as a kind of HTML.
const label = (text) => plain(String(text)).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function runningTotals(differences) {
  let total = 0;
  return differences.map((difference) => (total += difference));
}

function stackLayers(timeline, { stack, whole }) {
  const layers = new Map();
  for (const [member, stray, recordedPart, differences] of timeline.bands) {
    if (!whole && OUTSIDE_TENSORS.includes(recordedPart)) continue;
    const part = whole && stray ? "stray" : recordedPart; // as in the ledger
    const name = stack === "rank" ? member + (stray ? " (stray)" : "") : partName(part);
    if (!layers.has(name)) {
      const usual = MEMBER_COLOURS[layers.size % MEMBER_COLOURS.length];
      const look = stack !== "rank" ? part : stray ? "stray" : member === "others" ? "unknown" : usual;
      const turn = stack === "rank" ? Number(!stray) : PART_ORDER.indexOf(part);
      layers.set(name, { name, look, turn, bytes: timeline.x.map(() => 0) });
    }
    runningTotals(differences).forEach((bytes, point) => (layers.get(name).bytes[point] += bytes));
  }
  return [...layers.values()].sort((a, b) => a.turn - b.turn);
}

function stackTotals(timeline, layers) {
  return timeline.x.map((_, point) => layers.reduce((total, layer) => total + layer.bytes[point], 0));
}

function highestLevel(place, timeline, options) {
  const samples = options.whole ? (timeline.marks.sample ?? []).map(([, bytes]) => bytes) : [];
  const highest = Math.max(1, ...stackTotals(timeline, stackLayers(timeline, options)), ...samples);
  const limitApplies = options.whole || place.kind === "host";
  return limitApplies && highest > place.limit * 0.6 ? Math.max(highest, place.limit) : highest;
}

function chartMarks(place, timeline, { toX, toY, top, whole, instant, width }) {
  const [soft, line, error, ink, card] = ["--soft", "--line", "--error", "--ink", "--card"].map((name) => colourOf(name));
  const shapes = [];
  const annotations = [];
  const upright = (position, style, layer = "above") =>
    shapes.push({ type: "line", x0: toX(position), x1: toX(position), yref: "paper", y0: 0, y1: 1, line: style, layer });
  const [start, end] = timeline.range;
  const note = (position, text, color, extra) => {
    const xanchor = ((end - position) / (end - start)) * width < Math.min(220, width / 2) ? "right" : "left";
    annotations.push({ x: toX(position), yref: "paper", y: 1, yanchor: "top", xanchor, showarrow: false, text, font: { color, size: 11 }, ...extra });
  };
  let labelled = -Infinity;
  for (const [position, , step] of timeline.marks.step ?? []) {
    const hasRoom = ((position - labelled) / (end - start)) * width > 64;
    if (hasRoom || timeline.marks.step.length <= 40) upright(position, { color: line, width: 1 }, "below");
    if (!hasRoom) continue;
    note(position, `step ${label(step)}`, soft, { yanchor: "bottom", xanchor: ((end - position) / (end - start)) * width < 30 ? "right" : "center" });
    labelled = position;
  }
  for (const [position, length] of timeline.marks.gap ?? []) {
    const sides = { x0: toX(position), x1: toX(position + length), yref: "paper", y0: 0, y1: 1 };
    shapes.push({ type: "rect", ...sides, fillcolor: card, opacity: 0.55, line: { width: 0 } });
    if (length > (end - start) / 8) note(position, "events missing", soft);
  }
  (timeline.marks.oom ?? []).forEach(([position, bytes, member], turn, all) => {
    upright(position, { color: error, width: 1.5 });
    if (turn === all.length - 1) note(position, `<b>OOM</b> ${label(member)} asked for ${formatSize(bytes)}`, error);
  });
  if (place.limit && place.limit <= top && (whole || place.kind === "host")) {
    const y = toY(place.limit);
    shapes.push({ type: "line", xref: "paper", x0: 0, x1: 1, y0: y, y1: y, line: { color: error, width: 1, dash: "dash" } });
    note(start, `capacity ${formatSize(place.limit)}`, error, { yref: "y", y, yanchor: "bottom" });
  }
  if (instant?.x != null && instant.x >= start && instant.x <= end && !instant.name.startsWith("oom")) {
    upright(instant.x, { color: ink, width: 1, dash: "dot" });
    const held = place.kind === "host" || instant.bytes == null ? "" : `: ${formatSize(instant.bytes)}${whole ? " in tensors" : ""}`;
    if (!timeline.marks.oom) note(instant.x, label(instant.label.toLowerCase()) + held, ink);
  }
  return { shapes, annotations };
}

const CHART_SETTINGS = { displayModeBar: false, responsive: true, doubleClick: false, showTips: false };

function chartLook(element) {
  const [soft, line, ink, card] = ["--soft", "--line", "--ink", "--card"].map((name) => colourOf(name));
  const layout = {
    margin: { l: 10, r: 10, t: 20, b: 24 },
    font: { family: getComputedStyle(element).fontFamily, size: 12, color: soft },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    showlegend: false,
    hoverlabel: { bgcolor: card, bordercolor: line, font: { color: ink } },
  };
  return { layout, axis: { gridcolor: line, zeroline: false, automargin: true, ticklabelstandoff: 5, spikecolor: soft, spikethickness: 1 } };
}

// Draws the chart, and returns its layers, its legend and the unit of its time axis.
async function drawChart(element, place, timeline, options) {
  const layers = stackLayers(timeline, options);
  const totals = stackTotals(timeline, layers);
  const top = Math.max(options.top ?? 0, highestLevel(place, timeline, options));
  const [time, size] = [timeUnit(place, timeline.range[1]), sizeUnit(top / 2)];
  const [toX, toY] = [(position) => position / time.size, (bytes) => bytes / size.size];
  const [soft, ink] = ["--soft", "--ink"].map((name) => colourOf(name));
  // Each level lasts until the next point, and the last until the edge.
  const x = [...runningTotals(timeline.x), timeline.range[1]].map(toX);
  const series = (name, bytes) => {
    const held = [...bytes, bytes.at(-1) ?? 0];
    return { name: label(name), x, y: held.map(toY), mode: "lines" };
  };
  const traces = layers.map(({ name, look, bytes }) => {
    const color = colourOf("--colour", `is-${look}`);
    return { ...series(name, bytes), stackgroup: "memory", fillcolor: color, line: { shape: "hv", width: 0, color } };
  });
  // The outline keeps a peak in sight when it is narrower than a pixel.
  traces.push({ ...series("total", totals), line: { shape: "hv", width: 1, color: soft } });
  const visible = layers.filter(({ bytes }) => Math.max(...bytes) > top / 300); // the others still show on hover
  const legend = visible.map(({ name, look }) => make("span", { class: `is-${look}` }, name));

  const samples = options.whole ? (timeline.marks.sample ?? []) : [];
  if (samples.length) {
    const [x, y] = [samples.map(([position]) => toX(position)), samples.map(([, bytes]) => toY(bytes))];
    traces.push({ x, y, mode: "markers", marker: { size: 4, color: ink } });
    legend.push(make("span", { class: "dot" }, "nvidia-smi"));
  }
  const calls = timeline.marks.collective ?? [];
  if (calls.length) {
    const marker = { symbol: "line-ns", size: 6, line: { width: 1, color: soft } };
    const y = calls.map(() => toY(-top * 0.025));
    traces.push({ name: "collective", x: calls.map(([position]) => toX(position)), y, mode: "markers", marker });
    legend.push(make("span", { class: "tick" }, "collectives"));
  }

  const { axis, layout } = chartLook(element);
  await Plotly.react(element, traces, {
    ...layout,
    ...chartMarks(place, timeline, { ...options, toX, toY, top, width: element.clientWidth - 70 }),
    hovermode: false, // plotly's goes to the nearest point, which can be across a plateau
    dragmode: TOUCH_ONLY ? false : "zoom",
    xaxis: { ...axis, showgrid: false, range: timeline.range.map(toX), ticksuffix: time.name, tickprefix: place.clock ? "" : "event ", exponentformat: "none" },
    // The room at the top is for the notes, which must not cover a peak.
    yaxis: { ...axis, range: [toY(calls.length ? -top * 0.05 : 0), toY(top * 1.14)], ticksuffix: ` ${size.name}`, fixedrange: true },
  }, CHART_SETTINGS);
  return { layers, legend, time };
}
