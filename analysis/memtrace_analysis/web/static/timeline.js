// From the bottom of the stack to its top: what changes least goes lowest.
const PART_ORDER = [
  "context", "libraries", "stray", "other", "shared", "pinned", "parameter", "buffer", "optimizer_state",
  "communication", "workspace", "loaded", "unknown", "tensors", "gradient", "kv_cache", "activation", "temporary", "cache",
];
const OUTSIDE_TENSORS = ["context", "libraries", "stray", "cache"];
const MEMBER_COLOURS = ["parameter", "gradient", "optimizer_state", "activation", "communication", "workspace", "buffer", "temporary"];

function runningTotals(differences) {
  let total = 0;
  return differences.map((difference) => (total += difference));
}

// A timeline's data, stacked by category or by rank, for the tensors alone or for the whole GPU.
class Timeline {
  constructor(place, data, { stack, whole }) {
    Object.assign(this, data, { place, whole, x: runningTotals(data.x) });
    const layers = new Map();
    for (const [member, stray, recordedPart, differences] of data.bands) {
      if (!whole && OUTSIDE_TENSORS.includes(recordedPart)) continue;
      const part = whole && stray ? "stray" : recordedPart; // as in the memory breakdown
      const name = stack === "rank" ? plain(member) + (stray ? " (wrong GPU)" : "") : partName(part);
      if (!layers.has(name)) {
        const usual = MEMBER_COLOURS[layers.size % MEMBER_COLOURS.length];
        const look = stack !== "rank" ? part : stray ? "stray" : member === "others" ? "unknown" : usual;
        const order = stack === "rank" ? Number(!stray) : PART_ORDER.indexOf(part);
        layers.set(name, { name, look, order, bytes: this.x.map(() => 0) });
      }
      runningTotals(differences).forEach((bytes, point) => (layers.get(name).bytes[point] += bytes));
    }
    this.layers = [...layers.values()].sort((a, b) => a.order - b.order);
    this.totals = this.x.map(() => 0);
    for (const layer of this.layers) layer.tops = this.totals = this.totals.map((below, point) => below + layer.bytes[point]);
    this.samples = whole ? (data.marks.sample ?? []) : [];
    this.limit = whole || place.kind === "host" ? place.limit_bytes : null;
    const highest = Math.max(1, ...this.totals, ...this.samples.map(([, bytes]) => bytes));
    this.top = highest > this.limit * 0.6 ? Math.max(highest, this.limit) : highest;
  }

  // Draws on a scale that reaches `top`, and returns the legend's entries. `selected` is the time whose allocations are listed.
  draw(chart, top, selected) {
    const { step: steps = [], gap: gaps = [], oom: ooms = [], collective: calls = [] } = this.marks;
    const [start, end] = this.range;
    chart.reset(this.range, top * 1.14, timeUnit(this.place, end)); // the notes at the top must not cover a peak
    let labelled = -Infinity;
    for (const [position, , step] of steps.filter(([position]) => position >= start)) {
      const hasSpace = ((position - labelled) / (end - start)) * chart.element.clientWidth > 30 + 7 * `step ${step}`.length;
      if (hasSpace || steps.length <= 40) chart.verticalLine(position);
      if (hasSpace) chart.mark("text", (labelled = position), (x) => ({ class: "step", x, y: -6 }), `step ${step}`);
    }
    for (const { name, tops, look } of this.layers.toReversed()) chart.curve(name, this.x, tops, `filled is-${look}`);
    chart.curve("total", this.x, this.totals, "outline"); // it keeps a peak in sight when that is narrower than a pixel
    for (const [position, length] of gaps) {
      const [from, to] = [Math.max(position, start), Math.min(position + length, end)];
      if (from < to) chart.mark("rect", from, (x) => ({ x, width: `${chart.x(to) - chart.x(from)}%`, height: "100%" }));
      if (to - from > (end - start) / 8) chart.note(from, "events missing", "");
    }
    for (const [position, bytes] of this.samples) chart.mark("circle", position, (cx) => ({ cx, cy: `${chart.y(bytes)}%`, r: 2 }));
    for (const [position] of calls) chart.mark("line", position, (x) => ({ class: "collective", x1: x, x2: x, y1: "100.5%", y2: "103.5%" }));
    if (this.limit && this.limit <= top) chart.limit("capacity", this.limit);
    for (const [position] of ooms) chart.verticalLine(position, "oom");
    for (const [position, bytes, member] of ooms.slice(-1)) {
      chart.note(position, `OOM: ${plain(member)}${bytes == null ? "" : ` asked for ${formatSize(bytes)}`}`, "oom");
    }
    if (selected?.x != null && !selected.name.startsWith("oom")) {
      chart.verticalLine(selected.x, "selected");
      const held = this.place.kind === "host" || selected.bytes == null ? "" : `: ${formatSize(selected.bytes)}${this.whole ? " in tensors" : ""}`;
      if (!ooms.length) chart.note(selected.x, selected.label.toLowerCase() + held, "selected");
    }
    const visible = this.layers.filter(({ bytes }) => Math.max(...bytes) > top / 300); // the others still show in the tooltip
    const legend = visible.map(({ name, look }) => swatch(name, look));
    if (this.samples.length) legend.push(make("span", { class: "dot" }, "nvidia-smi"));
    if (calls.length) legend.push(make("span", { class: "tick" }, "collectives"));
    return legend;
  }

  // The highest point within a pixel of a position, so that a brief peak can be hit. If there is none, the last point before it.
  pointAt(position, pixel) {
    const [first, width] = this.buckets;
    const bucketOf = (each) => Math.floor((each - first) / width);
    const [from, to] = [position - pixel, position + pixel].map(bucketOf);
    const near = [...this.x.keys()].filter((point) => bucketOf(this.x[point]) >= from && bucketOf(this.x[point]) <= to);
    if (!near.length) return { point: this.x.findLastIndex((each) => each <= position), position: Math.round(position) };
    const point = near.reduce((best, each) => (this.totals[each] > this.totals[best] ? each : best));
    // A report file has no finer points to offer when it is zoomed.
    const interval = width > 4 * pixel ? [first + from * width, first + (to + 1) * width] : null;
    return { point, position: this.x[point], event: this.events?.[point], interval };
  }

  describe(pointer, pixel) {
    const { point, position, interval } = this.pointAt(pointer, pixel);
    if (point < 0) return [];
    const times = (interval ?? [position]).map((each) => formatPosition(this.place, each));
    const held = this.layers.filter(({ bytes }) => bytes[point]).toReversed();
    const calls = (this.marks.collective ?? []).filter(([each]) => Math.abs(each - pointer) < 3 * pixel).slice(0, 1);
    return [
      make("small", {}, interval ? `highest from ${times.join(" to ")}` : times[0]),
      tooltipLine("total", formatSize(this.totals[point])),
      ...held.map(({ name, bytes, look }) => tooltipLine(name, formatSize(bytes[point]), look)),
      ...calls.map(([, bytes, op, count]) => tooltipLine(plain(op ?? "collective") + (count > 1 ? ` and ${count - 1} more` : ""), bytes ? formatSize(bytes) : "")),
    ];
  }
}
