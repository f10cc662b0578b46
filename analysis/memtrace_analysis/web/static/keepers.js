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

// `wanted` names one of `censuses`. Without a census the section is hidden.
function drawKeepers(section, censuses, wanted) {
  const census = censuses.find(({ name }) => name === wanted) ?? censuses[0];
  section.hidden = !census;
  if (!census) return;
  const choice = section.querySelector(".choice");
  choice.replaceChildren(...censuses.map(({ name, label }) => make("button", { value: name }, plain(label))));
  press(choice, census.name);
  section.querySelector(".hint").textContent = plain(census.note);
  // Leave the graph's focus alone unless there is something new to show.
  const subject = `${census.name} ${census.note}`;
  if (section.dataset.subject === subject) return;
  section.dataset.subject = subject;
  const kept = census.rows.map(([bytes, path, via, category, file, line]) => ({ bytes, path: plain(path), via, category, file: plain(file), line }));
  const rest = kept.reduce((left, { bytes }) => left - bytes, census.bytes);
  if (rest > 0) kept.push({ bytes: rest, category: "unknown", isRest: true });
  drawFlame(section.querySelector(".keepers-flame"), flameTree(kept, keeperPath));
}
