// `stream > Loader.produce(): batch[*].grad` has the steps `stream`, `Loader.produce()`, `batch[*]` and `grad`.
function keeperSteps(path) {
  return path.split(" > ").flatMap((part) => {
    const end = part.indexOf("(): ");
    return [part.slice(0, end < 0 ? 0 : end + 2), ...part.slice(end < 0 ? 0 : end + 4).split(".")].filter(Boolean);
  });
}

function keeperPath({ is_rest, path, via, file, line }) {
  if (is_rest) return [["smaller allocations"]];
  const steps = path == null ? ["no Python object found"] : [...(via === "cycle" ? ["unreachable reference cycle"] : []), ...keeperSteps(path)];
  const origin = file ? `allocated at ${where(file, line)}` : "no line recorded";
  return [...steps.map((step) => [step]), [via === "view" ? `views of a tensor ${file ? origin : "allocated elsewhere"}` : origin, file]];
}

function unpackKeepers(scan) {
  const kept = unpack(scan.columns, scan.rows).map((row) => ({ ...row, keeper: row.path ?? "no Python object found" }));
  const rest = kept.reduce((left, { bytes }) => left - bytes, scan.bytes);
  return rest > 0 ? [...kept, { bytes: rest, category: "unknown", is_rest: true }] : kept;
}
