const SHORTEST_DRAG = 6; // pixels; anything less is a click

function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// At most `most` + 1 round numbers from `start` to `end`.
function roundNumbers(start, end, most) {
  const power = 10 ** Math.floor(Math.log10((end - start) / most));
  const step = power * [1, 2, 5, 10].find((factor) => (end - start) / (factor * power) <= most);
  const first = Math.ceil(start / step);
  return Array.from({ length: Math.floor(end / step) - first + 1 }, (_, index) => Number(((first + index) * step).toPrecision(15)));
}

// Bytes over a range of positions, as SVG. Coordinates are percentages, and colours come from the style sheet.
// `describe` gives the tooltip's lines. It gets a position and the width of a pixel, as does `onClick`.
class Chart {
  constructor(element, { describe, onClick, onZoom }) {
    this.element = element;
    const [area, cursor, tooltip] = [svg("svg", { class: "area" }), make("i", { class: "cursor", hidden: "" }), make("div", { class: "tooltip", hidden: "" })];
    element.replaceChildren((this.area = area), cursor, tooltip);
    const offset = ({ clientX }) => Math.min(Math.max(clientX - element.getBoundingClientRect().left, 0), element.clientWidth);
    const pixel = () => (this.range[1] - this.range[0]) / element.clientWidth;
    const position = (left) => this.range[0] + left * pixel();
    let pressed = null; // where the button went down
    const isDrag = (left) => onZoom && pressed != null && Math.abs(left - pressed) >= SHORTEST_DRAG;
    const hide = () => ([pressed, cursor.hidden, tooltip.hidden] = [null, true, true]);
    element.onpointermove = (event) => {
      const left = offset(event);
      tooltip.replaceChildren(...describe(position(left), pixel()));
      [cursor.hidden, tooltip.hidden] = [false, !tooltip.hasChildNodes()];
      cursor.style.cssText = isDrag(left) ? `left: ${Math.min(left, pressed)}px; width: ${Math.abs(left - pressed)}px` : `left: ${left}px`;
      const fitsOnRight = left + 12 + tooltip.offsetWidth <= element.clientWidth;
      tooltip.style.left = `${fitsOnRight ? left + 12 : Math.max(left - 12 - tooltip.offsetWidth, -60)}px`;
    };
    element.onpointerdown = (event) => {
      if (event.button === 0) pressed = offset(event);
      element.setPointerCapture(event.pointerId);
      element.onpointermove(event); // a finger gets its tooltip without moving
    };
    element.onpointerup = (event) => {
      const left = offset(event);
      if (isDrag(left)) {
        const panned = this.range.map((end) => end + Math.max((pressed - left) * pixel(), -this.range[0]));
        onZoom(event.shiftKey ? panned : [Math.min(left, pressed), Math.max(left, pressed)].map(position));
        hide();
      } else if (pressed != null) onClick?.(position(left), pixel());
      pressed = null;
    };
    element.ondblclick = () => onZoom?.(null);
    element.onmouseleave = element.onpointercancel = hide;
  }

  // Start again with only the axes. `unit` has the `size` in which positions are labelled, and a `prefix` and a `suffix`.
  reset(range, top, unit) {
    Object.assign(this, { range, top });
    this.area.replaceChildren();
    const size = sizeUnit(top / 2);
    for (const value of roundNumbers(0, top / size.size, 8)) {
      const y = `${this.y(value * size.size)}%`;
      this.area.append(svg("line", { x2: "100%", y1: y, y2: y }), svg("text", { class: "y-axis", dx: -8, dy: 4, y }, `${value} ${size.name}`));
    }
    for (const value of roundNumbers(range[0] / unit.size, range[1] / unit.size, Math.max(this.element.clientWidth / 90, 3))) {
      this.area.append(svg("text", { class: "x-axis", x: `${this.x(value * unit.size)}%`, y: "100%", dy: 24 }, `${unit.prefix ?? ""}${value}${unit.suffix ?? ""}`));
    }
  }

  x(position) {
    return Math.min(Math.max((100 * (position - this.range[0])) / (this.range[1] - this.range[0]), -1), 101);
  }

  y(bytes) {
    return 100 - (100 * bytes) / this.top;
  }

  // Each value holds until the next position, and the last until the right edge. The inner svg clips what is out of range.
  curve(name, positions, bytes, look) {
    const steps = positions.map((position, point) => `H${this.x(position)}V${this.y(bytes[point])}`);
    const path = svg("path", { class: look, "data-name": name, d: `M${this.x(positions[0])},101${steps.join("")}H101V101` });
    this.area.append(svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, path));
  }

  // Add an element at a position, unless that is out of range. `attributes` is a function of its x coordinate.
  mark(tag, position, attributes, ...children) {
    if (position >= this.range[0] && position <= this.range[1]) this.area.append(svg(tag, attributes(`${this.x(position)}%`), ...children));
  }

  verticalLine(position, look) {
    this.mark("line", position, (x) => ({ class: look, x1: x, x2: x, y2: "100%" }));
  }

  note(position, text, look) {
    const isNearEdge = (1 - this.x(position) / 100) * this.element.clientWidth < 7 * text.length;
    this.mark("text", position, (x) => ({ class: `note ${look}`, x, y: 13, dx: isNearEdge ? -4 : 4, "text-anchor": isNearEdge ? "end" : "start" }), text);
  }

  limit(name, bytes, { below = false } = {}) {
    const y = `${this.y(bytes)}%`;
    const text = svg("text", { class: "note limit", y, dx: 4, dy: below ? 14 : -5 }, `${name} ${formatSize(bytes)}`);
    this.area.append(svg("line", { class: "limit", x2: "100%", y1: y, y2: y }), text);
  }
}

const swatch = (name, look) => make("span", { class: look && `swatch is-${look}` }, name);
const tooltipLine = (name, value, look) => make("div", {}, swatch(name, look), make("b", {}, value));
