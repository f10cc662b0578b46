// Fills `element` with the response that `ask` gives for a format, if any. False if a later request has replaced this one.
async function showAnswer(element, ask) {
  const [latest, version] = [(element.latest = {}), embedded("data").version];
  element.setAttribute("aria-busy", true);
  // The service's templates have escaped whatever came from the trace.
  const nodes = await ask("html").then(
    async (response) => (response ? parsed(await response.text()).body.childNodes : []),
    (error) => [make("p", { class: "problem" }, error.message)]);
  if (latest !== element.latest) return false;
  element.replaceChildren(...nodes);
  element.ask = ask;
  element.setAttribute("aria-busy", false);
  Object.assign(element.dataset, { version, time: clockTime(new Date()) });
  markStaleAnswers();
  return true;
}

// An answer and its download make the same request, so they have the same rows.
function startDownloads() {
  async function download(answer) {
    const href = URL.createObjectURL(await (await answer.ask("csv")).blob());
    make("a", { href, download: "memtrace.csv" }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }
  document.addEventListener("click", ({ target }) => {
    if (target.matches(".download")) download(target.closest(".answer")).catch((error) => toast(error.message));
  });
}

// An answer is stale when the running job has written more since.
function markStaleAnswers() {
  for (const note of document.querySelectorAll(".stale")) {
    const answer = note.nextElementSibling;
    note.hidden = !answer.hasChildNodes() || answer.dataset.version === embedded("data").version;
    note.querySelector("time").textContent = answer.dataset.time;
  }
}

function startAsking(run) {
  const section = document.getElementById("ask");
  const [form, box, switcher, schema] = ["form", "textarea", ".language", "#schema"].map((name) => section.querySelector(name));
  let shown = { text: "" };

  async function ask(text, language = null) {
    const asked = { text: (box.value = text), language };
    view.set({ ask: text || null, as: language });
    const answer = async (format) => {
      if (!text) return null;
      asked.language ??= await (await request(`/api/v1/runs/${run}/language`, { json: { text } })).json();
      const [route, json] = asked.language === "sql" ? ["sql", { sql: text }] : ["query", { question: text }];
      return request(`/api/v1/runs/${run}/${route}?format=${format}`, { json });
    };
    if (!(await showAnswer(section.querySelector(".answer"), answer))) return;
    shown = asked;
    switcher.hidden = !asked.language;
    press(switcher.firstElementChild, asked.language);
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
  section.querySelector(".stale button").addEventListener("click", () => ask(shown.text, shown.language));
  switcher.addEventListener("click", ({ target }) => target.value && ask(box.value.trim(), target.value));
  schema.addEventListener("toggle", () => schema.querySelector("dl") || showAnswer(schema.lastElementChild, () => request("/api/v1/schema?format=html")));
  document.addEventListener("click", ({ target }) => {
    if (target.dataset.ask === undefined) return;
    ask(target.dataset.ask);
    form.scrollIntoView({ behavior: "smooth", block: "nearest" });
  });
  const restore = () => (view.get("ask") ?? "") !== shown.text && ask(view.get("ask") ?? "", view.get("as"));
  addEventListener("hashchange", restore);
  restore();
}
