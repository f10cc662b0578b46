const [SHORTEST_PAUSE_MS, LONGEST_PAUSE_MS] = [2000, 10_000];
const parsed = (html) => new DOMParser().parseFromString(html, "text/html");
const lastFetched = new Map();

// Replace the parts of the page that have changed, keeping what the reader has opened or selected.
async function refreshPage() {
  const fresh = parsed(await (await request(location.pathname)).text());
  for (const part of fresh.querySelectorAll("[data-live]")) {
    if (lastFetched.get(part.id) === part.innerHTML) continue;
    lastFetched.set(part.id, part.innerHTML);
    for (const control of part.querySelectorAll("details[id], input[id]")) {
      const state = control.matches("input") ? "checked" : "open";
      control[state] = (document.getElementById(control.id) ?? control)[state];
    }
    refill(document.getElementById(part.id), ...part.childNodes);
  }
}

// A slow refresh is followed by a longer pause, so that watching a job takes little from it. The limit keeps its state current.
async function keepFresh(isLive, refresh) {
  let pause = SHORTEST_PAUSE_MS;
  let failed = false;
  while (isLive()) {
    await new Promise((resume) => setTimeout(resume, pause));
    if (document.hidden) continue;
    const started = performance.now();
    try {
      await refresh();
      if (failed) toast("");
      failed = false;
    } catch (error) {
      failed = true;
      toast(error.message);
    }
    pause = Math.min(Math.max(SHORTEST_PAUSE_MS, 4 * (performance.now() - started)), LONGEST_PAUSE_MS);
  }
}

function showTimes(updated) {
  const line = document.getElementById("updated");
  line.hidden = !embedded("data").running;
  line.textContent = `Updated at ${clockTime(updated)}, and last checked at ${clockTime(new Date())}.`;
  for (const time of document.querySelectorAll("time[data-at]")) time.textContent = clockTime(new Date(1000 * time.dataset.at));
}

// To give the version, the service only looks at the files' sizes. Nothing is computed unless it has changed.
function followRun(run) {
  let updated = new Date();
  showTimes(updated);
  keepFresh(() => embedded("data").running, async () => {
    const version = await (await request(`/runs/${run}/version`)).json();
    if (version !== embedded("data").version) {
      await refreshPage();
      showTimes((updated = new Date()));
      markStaleAnswers();
      document.getElementById("whatif").hidden = !embedded("data").canReplay;
      explorers[0].use(serviceSource(embedded("data")));
      await redraw();
    }
    showTimes(updated);
  });
}

function startService(data) {
  // The token has become a cookie, and stays out of the history and of copied links.
  const query = new URLSearchParams(location.search);
  query.delete("token");
  const path = data?.run ? `/runs/${data.run}` : data ? `/compare?${query}` : "/runs";
  history.replaceState(null, "", path + location.hash);
  startUploads();
  startDownloads();
  if (data?.run) {
    startAsking(data.run);
    startWhatIf(data.run);
    followRun(data.run);
  } else if (data) {
    showAnswer(document.querySelector("#changes .answer"), (format) => request(`/api/v1/diff?format=${format}&${query}`));
  } else {
    startRunList();
    keepFresh(() => true, refreshPage);
  }
}
