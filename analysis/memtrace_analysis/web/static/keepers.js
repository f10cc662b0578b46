// `stream > Loader.produce(): batch[*].grad` has the steps `stream`, `Loader.produce()`, `batch[*]` and `grad`.
function keeperSteps(path) {
  return path.split(" > ").flatMap((part) => {
    const end = part.indexOf("(): ");
    return [part.slice(0, end < 0 ? 0 : end + 2), ...part.slice(end < 0 ? 0 : end + 4).split(".")].filter(Boolean);
  });
}

function keeperPath({ isRest, path, via, file, line }) {
  if (isRest) return [["smaller keepers"]];
  const steps = path == null ? ["no Python object found"] : [...(via === "cycle" ? ["garbage"] : []), ...keeperSteps(path)];
  const made = file ? `made at ${where(file, line)}` : "no line recorded";
  return [...steps.map((step) => [step]), [via === "view" ? `views of what was ${file ? made : "made elsewhere"}` : made, file]];
}

function unpackKeepers(census) {
  const kept = census.rows.map(([bytes, path, via, category, file, line, blocks]) => (
    { bytes, blocks, path: plain(path), keeper: plain(path) ?? "no Python object found", via, category, file: plain(file), line }));
  const rest = kept.reduce((left, { bytes }) => left - bytes, census.bytes);
  return rest > 0 ? [...kept, { bytes: rest, category: "unknown", isRest: true }] : kept;
}
