const postJson = (address, body) =>
  request(address, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });

// Fills a section's answer from the service, and says so when a running job has since gone on.
class Answering {
  constructor(section, again) {
    [this.answer, this.stale] = [".answer", ".stale"].map((name) => section.querySelector(name));
    this.stale.querySelector("button").addEventListener("click", again);
    document.addEventListener("refreshed", () => {
      if (!this.answeredAt || this.version === embedded("data").version) return;
      this.stale.hidden = false;
      this.stale.firstElementChild.textContent = `The job has gone on since this was answered at ${clockTime(this.answeredAt)}.`;
    });
  }

  clear() {
    Object.assign(this, { turn: null, answeredAt: null });
    this.stale.hidden = true;
    this.answer.replaceChildren();
    this.answer.setAttribute("aria-busy", false);
  }

  // `show` gets the reply, unless a later request has replaced it.
  async fetch(address, body, show) {
    const [turn, version] = [(this.turn = {}), embedded("data").version];
    this.answer.setAttribute("aria-busy", true);
    const reply = await postJson(address, body).then((response) => response.json(), (error) => ({ error }));
    if (turn !== this.turn) return;
    // The service's template has escaped whatever came from the trace.
    this.answer.replaceChildren(...(reply.error ? [make("p", { class: "problem" }, reply.error.message)] : parsed(reply.html).body.childNodes));
    Object.assign(this, { version, answeredAt: new Date() });
    this.stale.hidden = true;
    await show(reply);
    this.answer.setAttribute("aria-busy", false);
  }
}

function startAsking(run) {
  const section = document.getElementById("ask");
  const [form, box, language] = ["form", "textarea", ".language"].map((name) => section.querySelector(name));
  let asked = { text: "" };
  const answering = new Answering(section, () => ask(asked.text, asked.read_as));

  function ask(text, readAs = null) {
    asked = { text: (box.value = text), read_as: readAs };
    view.set({ ask: text || null, as: readAs });
    language.hidden = true;
    if (!text) return answering.clear();
    return answering.fetch(`/runs/${run}/answer`, asked, (reply) => {
      language.hidden = !reply.language;
      press(language.firstElementChild, reply.language);
    });
  }

  async function download(route) {
    const response = await postJson(`/api/v1/runs/${run}/${route}?format=csv`, route === "sql" ? { sql: asked.text } : { question: asked.text });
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
  language.addEventListener("click", ({ target }) => target.value && ask(box.value.trim(), target.value));
  document.addEventListener("click", ({ target }) => {
    if (target.dataset.download) download(target.dataset.download).catch((error) => toast(error.message));
    if (target.dataset.ask === undefined) return;
    ask(target.dataset.ask);
    form.scrollIntoView({ behavior: "smooth", block: "nearest" });
  });
  for (const details of section.querySelectorAll("[data-reference]")) {
    const fill = async () => {
      const response = await request(`/reference/${details.dataset.reference}`);
      details.lastElementChild.replaceChildren(...parsed(await response.text()).body.childNodes);
    };
    details.addEventListener("toggle", () => details.lastElementChild.hasChildNodes() || fill().catch((error) => toast(error.message)));
  }
  const restore = () => (view.get("ask") ?? "") !== asked.text && ask(view.get("ask") ?? "", view.get("as"));
  addEventListener("hashchange", restore);
  restore();
}
