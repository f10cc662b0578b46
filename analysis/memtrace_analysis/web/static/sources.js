// A source gives timelines and holders: from the file itself, or from the service.
// A zoom is [start, end], or "all", or null for the run without its idle start.
function fileSource(data) {
  return {
    ...data,
    timeline: async (place, zoom) => {
      const [whole, busy] = [data.timelines[place], data.busy[place]];
      if (!Array.isArray(zoom)) return zoom === "all" ? whole : (busy ?? whole);
      return whole && { ...(busy && zoom[0] >= busy.range[0] ? busy : whole), range: zoom };
    },
    holders: async () => data.holders,
  };
}

async function request(address, options) {
  let response;
  try {
    response = await fetch(address, options);
  } catch {
    throw new Error("The service does not answer. Is memtrace serve still running?");
  }
  if (!response.ok) throw new Error((await response.json().catch(() => null))?.error ?? response.statusText);
  return response;
}

function serviceSource(data) {
  const answers = new Map();
  const part = (name, parameters) => {
    const given = Object.entries(parameters).filter(([, value]) => value != null);
    const address = `/runs/${data.run}/${name}?${new URLSearchParams(given)}`;
    if (!answers.has(address)) {
      answers.set(address, request(address).then((response) => response.json()));
      answers.get(address).catch(() => answers.delete(address));
    }
    return answers.get(address);
  };
  return {
    ...data,
    timeline: (place, zoom) => part("timeline", Array.isArray(zoom) ? { place, start: zoom[0], end: zoom[1] } : { place, busy: !zoom }),
    holders: (place) => part("holders", { place }),
    holdersAt: (place, [x, leader, seq]) => part("holders", { place, x, leader, seq }),
  };
}

// The file holds plotly compressed. The page's policy lets the result run because it names its hash.
async function loadPlotly() {
  const packed = document.getElementById("plotly");
  if (packed) {
    const bytes = Uint8Array.from(atob(packed.textContent), (character) => character.charCodeAt(0));
    const unpacked = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
    document.head.append(make("script", {}, await new Response(unpacked).text()));
  } else if (document.querySelector("script[src]")) {
    await new Promise((done) => document.head.append(make("script", { src: "/static/plotly.js", onload: done, onerror: done })));
  }
  return "Plotly" in window;
}
