// A source gives timelines and live allocations: from the report file itself, or from the service.
// A zoom is [start, end], or "all", or null for the run without its slow start-up.
function fileSource(data) {
  return {
    ...data,
    timeline: async (place, zoom) => {
      const [whole, later] = [data.timelines[place], data.afterStartup[place]];
      if (!Array.isArray(zoom)) return zoom === "all" ? whole : (later ?? whole);
      return whole && { ...(later && zoom[0] >= later.range[0] ? later : whole), range: zoom };
    },
    holders: async () => data.holders,
  };
}

// With `json`, the request is a POST of that.
async function request(address, { json, ...options } = {}) {
  if (json) options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(json) };
  const response = await fetch(address, options).catch(() => null);
  if (!response) throw new Error("The service does not answer. Is memtrace serve still running?");
  if (!response.ok) throw new Error((await response.json().catch(() => null))?.error ?? response.statusText);
  return response;
}

function serviceSource(data) {
  const answers = new Map();
  const get = (route, parameters) => {
    const given = Object.entries(parameters).filter(([, value]) => value != null);
    const address = `/api/v1/runs/${data.run}/${route}?format=page&${new URLSearchParams(given)}`;
    if (!answers.has(address)) {
      answers.set(address, request(address).then((response) => response.json()));
      answers.get(address).catch(() => answers.delete(address));
    }
    return answers.get(address);
  };
  const unixTime = (place, position) => BigInt(data.places[place].origin) + BigInt(position);
  return {
    ...data,
    timeline: (place, zoom) => {
      const range = Array.isArray(zoom) ? { start_ns: unixTime(place, zoom[0]), end_ns: unixTime(place, zoom[1]) } : { skip_startup: !zoom };
      return get("timeline", { place, points: 600, ...range });
    },
    holders: (place) => get("holders", { place, limit: 600 }),
    holdersAt: (place, [x, process_id, seq]) => get("holders", { place, limit: 600, ts_ns: unixTime(place, x), process_id, seq }),
  };
}
