// What a timeline says of the time under the pointer. Where something happened within a pixel, that is the highest
// point there, so that a brief peak can be hit. Anywhere else the level is the one that the last point left.
function pointUnder(timeline, totals, position, pixel) {
  const [first, width] = timeline.buckets;
  const bucketOf = (each) => Math.floor((each - first) / width);
  const [from, to] = [position - pixel, position + pixel].map(bucketOf);
  const x = runningTotals(timeline.x);
  const near = [...x.keys()].filter((point) => bucketOf(x[point]) >= from && bucketOf(x[point]) <= to);
  if (near.length) {
    const point = near.reduce((best, each) => (totals[each] > totals[best] ? each : best));
    // A file has no finer points to offer when it is zoomed.
    const stretch = width > 4 * pixel ? [first + from * width, first + (to + 1) * width] : null;
    return { point, position: x[point], event: timeline.events?.[point], stretch };
  }
  const point = x.findLastIndex((each) => each <= position);
  return point < 0 ? null : { point, position: Math.round(position) };
}

// Calls `onChoice` with what was clicked. `current` gives the place, timeline and layers that are drawn.
function followPointer(plot, current, onChoice) {
  const [cursor, tooltip] = [".cursor", ".tooltip"].map((name) => plot.querySelector(name));
  const locate = ({ clientX, clientY }) => {
    const { timeline, layers } = current() ?? {};
    const area = plot.querySelector(".nsewdrag")?.getBoundingClientRect();
    if (!timeline || !area || clientX < area.left || clientX > area.right || clientY < area.top || clientY > area.bottom) return null;
    const [start, end] = timeline.range;
    const pixel = (end - start) / area.width;
    const position = start + (clientX - area.left) * pixel;
    const found = pointUnder(timeline, stackTotals(timeline, layers), position, pixel);
    const calls = (timeline.marks.collective ?? []).filter(([each]) => Math.abs(each - position) < 3 * pixel);
    return found && { ...found, area, call: calls[0] };
  };
  const hide = () => (cursor.hidden = tooltip.hidden = true);
  plot.addEventListener("mouseleave", hide);
  plot.addEventListener("mousemove", (event) => {
    const found = locate(event);
    if (!found) return hide();
    tooltip.replaceChildren(...tooltipLines(current(), found));
    cursor.hidden = tooltip.hidden = false;
    const box = plot.getBoundingClientRect();
    const [left, top] = [event.clientX - box.left, found.area.top - box.top];
    cursor.style.cssText = `left: ${left}px; top: ${top}px; height: ${found.area.height}px`;
    const beside = left + 12 + tooltip.offsetWidth > box.width ? left - 12 - tooltip.offsetWidth : left + 12;
    tooltip.style.cssText = `left: ${Math.max(beside, 0)}px; top: ${top}px`;
  });
  plot.addEventListener("click", (event) => {
    const found = locate(event);
    if (found) onChoice(found);
  });
}

function tooltipLines({ place, layers }, { point, position, stretch, call }) {
  const line = (name, value, look) => make("div", {}, make("span", { class: look && `swatch is-${look}` }, name), make("b", {}, value));
  const when = stretch ? `highest from ${stretch.map((end) => formatPosition(place, end)).join(" to ")}` : formatPosition(place, position);
  const held = layers.filter(({ bytes }) => bytes[point]).toReversed();
  const [, bytes, op, number] = call ?? [];
  return [
    make("small", {}, when),
    line("total", formatSize(held.reduce((total, layer) => total + layer.bytes[point], 0))),
    ...held.map((layer) => line(plain(layer.name), formatSize(layer.bytes[point]), layer.look)),
    ...(call ? [line(plain(op ?? "collective") + (number > 1 ? ` and ${number - 1} more` : ""), bytes ? formatSize(bytes) : "")] : []),
  ];
}
