function toast(text) {
  Object.assign(document.getElementById("toast"), { textContent: text, hidden: !text, onclick: () => toast("") });
}

// The files go as one body, so that the service can tell which are the ranks of one job.
async function upload(files) {
  if (!files.length) return;
  const body = new Blob(files);
  toast(`Reading ${files.length > 1 ? `${files.length} files` : files[0].name} (${formatSize(body.size)})…`);
  try {
    const manifest = new URLSearchParams(files.flatMap(({ name, size }) => [["name", name], ["size", size]]));
    const { runs, problems } = await (await request(`/api/v1/uploads?${manifest}`, { method: "POST", body })).json();
    const next = runs.length === 1 ? `/runs/${runs[0].id}` : "/runs";
    if (!problems.length) return location.assign(next);
    toast(problems.map(plain).join("\n"));
    if (runs.length) document.getElementById("toast").append("\n", make("a", { href: next }, `Added: ${plain(runs.map(({ title }) => title).join(", "))}`));
  } catch (error) {
    toast(error.message);
  }
}

// A file can be dropped on any page.
function startUploads() {
  const dragging = (now) => (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", now);
    if (event.type === "drop") upload([...event.dataTransfer.files]);
  };
  document.addEventListener("dragover", dragging(true));
  document.addEventListener("dragleave", dragging(false));
  document.addEventListener("drop", dragging(false));
  document.getElementById("file")?.addEventListener("change", ({ target }) => {
    upload([...target.files]);
    target.value = ""; // or choosing the same file again would be no change
  });
}

function startRunList() {
  const compare = document.getElementById("compare");
  const selected = () => [...document.querySelectorAll("#runs :checked")].map((box) => box.value);
  const offer = () => {
    compare.disabled = selected().length !== 2;
    compare.textContent = compare.disabled ? "Select two runs to compare them" : "Compare";
  };
  document.addEventListener("change", offer);
  addEventListener("pageshow", offer);
  compare.addEventListener("click", () => {
    const [b, a] = selected(); // the list has the newer one first
    location.assign(`/compare?${new URLSearchParams({ a, b })}`);
  });
  document.addEventListener("click", ({ target }) => {
    if (!target.dataset.remove) return;
    request(`/api/v1/runs/${target.dataset.remove}`, { method: "DELETE" }).then(() => location.reload(), (error) => toast(error.message));
  });
}
