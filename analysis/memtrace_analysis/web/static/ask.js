const postJson = (address, body) =>
  request(address, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

function startAsking(run) {
  const [form, box, answer] = ["form", "textarea", ".answer"].map((name) => document.querySelector(`#ask ${name}`));
  let asked = "";

  async function ask(text) {
    asked = box.value = text;
    view.set({ ask: text || null });
    answer.setAttribute("aria-busy", Boolean(text));
    if (!text) return answer.replaceChildren();
    let content;
    try {
      // The service's template has escaped whatever came from the trace.
      content = parsed(await (await postJson(`/runs/${run}/answer`, { text })).text()).body.childNodes;
    } catch (error) {
      content = [make("p", { class: "problem" }, error.message)];
    }
    if (text !== asked) return;
    answer.replaceChildren(...content);
    answer.setAttribute("aria-busy", false);
  }

  async function download(route) {
    const response = await postJson(`/api/v1/runs/${run}/${route}?format=csv`, route === "sql" ? { sql: asked } : { question: asked });
    const href = URL.createObjectURL(await response.blob());
    make("a", { href, download: "memtrace.csv" }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    ask(box.value.trim());
  });
  box.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  });
  document.addEventListener("click", ({ target }) => {
    if (target.dataset.download) download(target.dataset.download).catch((error) => toast(error.message));
    if (target.dataset.ask === undefined) return;
    ask(target.dataset.ask);
    form.scrollIntoView({ behavior: "smooth", block: "nearest" });
  });
  const restore = () => (view.get("ask") ?? "") !== asked && ask(view.get("ask") ?? "");
  addEventListener("hashchange", restore);
  restore();
}
