function toast(text) {
  Object.assign(document.getElementById("toast"), { textContent: text, hidden: !text, onclick: () => toast("") });
}

async function upload(files) {
  try {
    let run;
    for (const file of files) {
      toast(`Reading ${file.name} (${formatSize(file.size)})…`);
      const options = { method: "POST", headers: { "Content-Type": "application/octet-stream" }, body: file };
      run = await (await request(`/api/v1/runs?${new URLSearchParams({ name: file.name })}`, options)).json();
    }
    if (run) location.assign(files.length === 1 ? `/runs/${run.id}` : "/runs");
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
  document.getElementById("file")?.addEventListener("change", (event) => upload([...event.target.files]));
}

function startRunList() {
  const compare = document.getElementById("compare");
  const ticked = () => [...document.querySelectorAll("#runs :checked")].map((box) => box.value);
  const offer = () => {
    compare.disabled = ticked().length !== 2;
    compare.textContent = compare.disabled ? "Tick two runs to compare them" : "Compare";
  };
  document.addEventListener("change", offer);
  addEventListener("pageshow", offer);
  compare.addEventListener("click", () => {
    const [b, a] = ticked(); // the list has the newer one first
    location.assign(`/compare?${new URLSearchParams({ a, b })}`);
  });
  document.addEventListener("click", ({ target }) => {
    if (!target.dataset.remove) return;
    request(`/api/v1/runs/${target.dataset.remove}`, { method: "DELETE" }).then(() => location.reload(), (error) => toast(error.message));
  });
}
