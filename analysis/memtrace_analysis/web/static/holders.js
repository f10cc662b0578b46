const FIRST_HOLDERS = 12;
const HOLDER_COLUMNS = [
  { name: "Size", number: true, key: (holder) => holder.bytes, text: (holder) => formatSize(holder.bytes) },
  { name: "Blocks", number: true, key: (holder) => holder.blocks, text: (holder) => holder.blocks?.toLocaleString("en") },
  { name: "Category", key: (holder) => partName(holder.category) },
  { name: "Kept by", key: (holder) => holder.keeper },
  { name: "Via", key: (holder) => holder.via },
  { name: "Module", key: (holder) => holder.module },
  { name: "Line", key: (holder) => (holder.is_rest ? "smaller allocations" : where(holder.file, holder.line)) },
  { name: "Library line", key: (holder) => where(holder.library_file, holder.library_line) },
  { name: "Op", key: (holder) => holder.op },
  { name: "Phase", key: (holder) => holder.phase },
  { name: "Region", key: (holder) => holder.region },
  { name: "Rank", key: (holder) => holder.ranks, omitted: (values) => values.length < 2 && !/\D/.test(values.join()) },
];

function unpackHolders(rows, { columns, frames, stacks }) {
  const stackOf = (id) => unpack(["file", "line", "name", "isUser"], (stacks[id] ?? []).map((number) => frames[number]));
  return unpack(columns, rows).map((holder) => ({ ...holder, stack: stackOf(holder.stack_id) }));
}

// Allocations that differ only in their stacks would look the same, so they share a row, which opens to each stack.
function mergeAlike(holders) {
  const alike = Map.groupBy(holders, (holder) => JSON.stringify(HOLDER_COLUMNS.map(({ number, key }) => number || key(holder))));
  const sum = (parts, name) => parts.map((part) => part[name]).reduce((total, each) => total + each);
  return [...alike.values()].map((parts) => ({ ...parts[0], parts, bytes: sum(parts, "bytes"), blocks: sum(parts, "blocks") }));
}

function stackRow({ parts }, span) {
  const content = parts.flatMap(({ stack, bytes }) => {
    const lines = stack.map(({ file, line, name, isUser }) =>
      make("div", { class: isUser ? "user" : null, title: file }, file ? `${file.replace(/.*-packages\//, "")}:${line ?? "?"} in ${name}` : name));
    const heading = parts.length > 1 ? [make("p", {}, `${formatSize(bytes)} from this stack`)] : [];
    return [...heading, ...(lines.length ? lines : [make("div", {}, "No stack was recorded.")])];
  });
  return make("tr", { class: "stack" }, make("td", { colspan: span }, make("div", { class: "frames" }, ...content)));
}

function holderRow(holder, columns, largest) {
  const cells = columns.map((column) => {
    const text = (column.text ?? column.key)(holder) ?? "";
    const look = column.number ? "number" : column.name === "Category" ? `swatch is-${holder.category}` : text.length > 36 ? "long" : null;
    return make("td", { class: look, "data-name": column.name }, ...(look === "long" ? text.split(/(?<=\.)/).flatMap((part) => [part, make("wbr")]) : [text]));
  });
  const bar = make("i", { class: `is-${holder.category}`, style: `width: ${(100 * holder.bytes) / largest}%` });
  cells.splice(1, 0, make("td", { class: "portion" }, bar));
  if (holder.is_rest || !holder.stack) return make("tr", {}, ...cells);
  const toggle = () => {
    const open = row.getAttribute("aria-expanded") === "true";
    row.setAttribute("aria-expanded", !open);
    if (open) row.nextSibling.remove();
    else row.after(stackRow(holder, cells.length));
  };
  const onkeydown = (event) => event.key === "Enter" && toggle();
  const row = make("tr", { tabindex: 0, "aria-expanded": false, onclick: toggle, onkeydown }, ...cells);
  return row;
}

// `order` is the caller's, and is changed in place, so that it outlasts these rows.
function drawHolders(section, holders, order) {
  const redraw = (changes) => drawHolders(section, holders, Object.assign(order, changes));
  const columns = HOLDER_COLUMNS.filter(({ key, omitted }) => {
    const values = [...new Set(holders.map(key).filter(Boolean))];
    return values.length && !omitted?.(values);
  });
  const compare = (a, b) => (order.by.number ? a - b : (a ?? "").localeCompare(b ?? "", "en", { numeric: true }));
  const sign = order.descending ? -1 : 1;
  const sorted = mergeAlike(holders).sort((a, b) => Boolean(a.is_rest) - Boolean(b.is_rest) || sign * compare(order.by.key(a), order.by.key(b)));

  const headings = columns.map((by) => {
    const onclick = () => redraw({ by, descending: by === order.by ? !order.descending : Boolean(by.number) });
    const direction = by !== order.by ? null : order.descending ? "descending" : "ascending";
    return make("th", { class: by.number ? "number" : null, "aria-sort": direction }, make("button", { class: "quiet", onclick }, by.name));
  });
  if (headings.length) headings.splice(1, 0, make("th"));
  refill(section.querySelector("thead"), make("tr", {}, ...headings));

  const largest = Math.max(...sorted.map((holder) => holder.bytes));
  const shown = order.all ? sorted : sorted.slice(0, FIRST_HOLDERS);
  refill(section.querySelector("tbody"), ...shown.map((holder) => holderRow(holder, columns, largest)));
  const more = section.querySelector(".more");
  more.hidden = shown.length === sorted.length;
  more.textContent = `Show all ${sorted.length.toLocaleString("en")}`;
  more.onclick = () => {
    redraw({ all: true });
    section.querySelector("tbody").children[shown.length].focus();
  };
}
