// The part of a section that shows an answer from the service. It says so when a running job has since gone on.
class AnswerArea {
  constructor(section, again) {
    [this.answer, this.stale] = [".answer", ".stale"].map((name) => section.querySelector(name));
    this.stale.querySelector("button").addEventListener("click", again);
    document.addEventListener("refreshed", () => {
      this.stale.hidden = !this.answer.hasChildNodes() || this.version === embedded("data").version;
    });
  }

  // `ask` gives the response, or nothing to empty the area. `onShown` is called unless a later request has replaced this one.
  async fill(ask, onShown) {
    const [latest, version] = [(this.latest = {}), embedded("data").version];
    this.answer.setAttribute("aria-busy", true);
    const nodes = await fetchHtml(ask);
    if (latest !== this.latest) return;
    this.answer.replaceChildren(...nodes);
    this.version = version;
    this.stale.hidden = true;
    this.stale.querySelector("time").textContent = clockTime(new Date());
    onShown();
    this.answer.setAttribute("aria-busy", false);
  }
}

// The service's templates have escaped whatever came from the trace.
async function fetchHtml(ask) {
  try {
    return parsed((await (await ask())?.text()) ?? "").body.childNodes;
  } catch (error) {
    return [make("p", { class: "problem" }, error.message)];
  }
}

async function fillFrom(element, address) {
  element.setAttribute("aria-busy", true);
  element.replaceChildren(...(await fetchHtml(() => request(address))));
  element.setAttribute("aria-busy", false);
}

function startAsking(run) {
  const section = document.getElementById("ask");
  const [form, box, switcher, schema] = ["form", "textarea", ".language", "#schema"].map((name) => section.querySelector(name));
  let shown = { text: "" };
  const area = new AnswerArea(section, () => ask(shown.text, view.get("as")));

  // The page and its download make the same request, so they have the same rows.
  function send({ text, language }, format) {
    const [route, json] = language === "sql" ? ["sql", { sql: text }] : ["query", { question: text }];
    return request(`/api/v1/runs/${run}/${route}?format=${format}`, { json });
  }

  function ask(text, language = null) {
    const asked = { text: (box.value = text), language };
    view.set({ ask: text || null, as: language });
    const answer = async () => {
      if (!text) return null;
      asked.language ??= await (await request(`/api/v1/runs/${run}/language`, { json: { text } })).json();
      return send(asked, "html");
    };
    area.fill(answer, () => {
      shown = asked;
      switcher.hidden = !asked.language;
      press(switcher.firstElementChild, asked.language);
    });
  }

  async function download() {
    const href = URL.createObjectURL(await (await send(shown, "csv")).blob());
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
  switcher.addEventListener("click", ({ target }) => target.value && ask(box.value.trim(), target.value));
  schema.addEventListener("toggle", () => schema.querySelector("dl") || fillFrom(schema.lastElementChild, "/api/v1/schema?format=html"));
  document.addEventListener("click", ({ target }) => {
    if (target.matches(".download")) download().catch((error) => toast(error.message));
    if (target.dataset.ask === undefined) return;
    ask(target.dataset.ask);
    form.scrollIntoView({ behavior: "smooth", block: "nearest" });
  });
  const restore = () => (view.get("ask") ?? "") !== shown.text && ask(view.get("ask") ?? "", view.get("as"));
  addEventListener("hashchange", restore);
  restore();
}
