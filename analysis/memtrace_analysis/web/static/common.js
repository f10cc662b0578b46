const make = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

// Text from a trace enters the document only through this, as text nodes and attributes.
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null) element.setAttribute(name, value);
  }
  element.append(...children.filter((child) => child != null));
  return element;
}

const embedded = (id) => JSON.parse(document.getElementById(id)?.textContent ?? "null");
const PART_NAMES = embedded("part-names");
const partName = (part) => PART_NAMES[part] ?? part;
const baseName = (file) => file.split(/[/\\]/).pop();
const where = (file, line) => (file ? baseName(file) + (line == null ? "" : `:${line}`) : "");
const clockTime = (date) => date.toLocaleTimeString("en-GB");

// Control characters and direction overrides are shown as escapes, as they are in the terminal.
function plain(text) {
  const escape = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text?.replace(/[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g, escape);
}

function sizeUnit(bytes) {
  const names = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  let power = 0;
  while (power < names.length - 1 && Math.abs(bytes) >= 1023.5 * 1024 ** power) power += 1;
  return { name: names[power], size: 1024 ** power };
}

// Halves round to even, as in the findings and the terminal.
const [THREE_DIGITS, WHOLE] = [{ maximumSignificantDigits: 3 }, { maximumFractionDigits: 0 }].map(
  (digits) => new Intl.NumberFormat("en", { ...digits, useGrouping: false, roundingMode: "halfEven" }));

function formatSize(bytes) {
  if (bytes == null) return "unknown";
  const unit = sizeUnit(bytes);
  const value = bytes / unit.size;
  return `${(Math.abs(value) >= 99.95 ? WHOLE : THREE_DIGITS).format(value)} ${unit.name}`;
}

// Positions are nanoseconds since the run began, or the numbers of events where the trace has no clock.
function timeUnit(place, latest) {
  if (!place.has_clock) return { prefix: "event ", size: 1 };
  if (latest > 5 * 3600e9) return { suffix: " h", size: 3600e9 };
  return latest > 600e9 ? { suffix: " min", size: 60e9 } : { suffix: " s", size: 1e9 };
}

function formatPosition(place, position) {
  return place.has_clock ? `${(position / 1e9).toFixed(4)} s` : `event ${position.toLocaleString("en")}`;
}

// The view is kept in the address, so that a link restores it.
const view = {
  get: (name) => new URLSearchParams(location.hash.slice(1)).get(name),
  set(changes) {
    const entries = new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : "");
    for (const [name, value] of Object.entries(changes)) {
      if (value == null) entries.delete(name);
      else entries.set(name, value);
    }
    history.replaceState(null, "", `#${entries}`);
  },
};

// Rows arrive as lists of values. Their text may come from a trace.
function unpack(columns, rows) {
  const cell = (value) => (typeof value === "string" ? plain(value) : value);
  return rows.map((row) => Object.fromEntries(columns.map((name, index) => [name, cell(row[index])])));
}

// Replacing the control that has the keyboard's focus would drop it, so the new one with the same name gets it.
function refill(element, ...children) {
  const nameOf = (control) => `${control.tagName} ${control.title || control.textContent}`;
  const focused = element.contains(document.activeElement) && nameOf(document.activeElement);
  element.replaceChildren(...children);
  if (focused) [...element.querySelectorAll("a, button, input, summary, [tabindex]")].find((each) => nameOf(each) === focused)?.focus({ preventScroll: true });
}

function press(choice, value) {
  for (const button of choice.children) button.setAttribute("aria-pressed", button.value === value);
}
