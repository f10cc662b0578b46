const KIND_NAMES = { gpu: "GPUs", host: "Hosts", cpu: "CPU tensors", pinned: "Pinned memory" };

// A timeline, and the holders under it. Its state is in the address, under names that begin with `prefix`.
class Explorer {
  constructor(root, source, plotly, prefix = "") {
    Object.assign(this, { root, plotly, prefix, turn: 0, peers: [] });
    this.chart = root.querySelector(".chart");
    this.holders = root.querySelector("#holders");
    root.querySelector(".place").addEventListener("change", (event) => this.show(event.target.value));
    root.querySelector(".unzoom").addEventListener("click", (event) => this.change({ zoom: event.target.value || null }));
    root.querySelector(".libraries")?.addEventListener("change", (event) => this.change({ libraries: event.target.checked ? 1 : null }));
    root.addEventListener("click", ({ target }) => {
      const name = target.parentElement?.dataset.choice;
      if (name) this.change({ [name]: target.value });
    });
    this.use(source);
  }

  get(name) {
    return view.get(this.prefix + name);
  }

  // A list of whole numbers, or null. A link can hold anything.
  numbers(name) {
    return /^-?\d{1,16}(,-?\d{1,16})*$/.test(this.get(name)) ? this.get(name).split(",").map(Number) : null;
  }

  change(changes) {
    view.set(Object.fromEntries(Object.entries(changes).map(([name, value]) => [this.prefix + name, value])));
    return this.draw();
  }

  show(place) {
    const sameKind = this.source.places[place]?.kind === this.place?.kind;
    return this.change({ place, at: null, census: null, click: null, ...(sameKind ? {} : { zoom: null }) });
  }

  use(source) {
    this.source = source;
    const groups = Object.entries(KIND_NAMES).map(([kind, name]) => {
      const places = Object.entries(source.places).filter(([, place]) => place.kind === kind);
      const text = ({ title, peak }) => plain(title) + (peak == null ? "" : ` · peak ${formatSize(peak)}`);
      return places.length ? make("optgroup", { label: name }, ...places.map(([key, place]) => make("option", { value: key }, text(place)))) : "";
    });
    const select = this.root.querySelector(".place");
    if (!select.matches(":focus") || !select.length) select.replaceChildren(...groups);
  }

  async draw() {
    const turn = ++this.turn;
    const { source } = this;
    this.key = Object.hasOwn(source.places, this.get("place")) ? this.get("place") : source.first;
    this.place = source.places[this.key];
    for (const control of this.root.querySelectorAll(".tools > :not(h2)")) control.hidden = !this.place;
    if (!this.place) {
      this.chart.hidden = true;
      for (const note of this.root.querySelectorAll(".hint")) note.textContent = "The trace holds no allocations.";
      return;
    }
    this.root.querySelector(".place").value = this.key;
    this.root.setAttribute("aria-busy", true);
    try {
      const [start, end] = this.numbers("zoom") ?? [];
      const idle = this.place.idle && !source.outlined?.includes(this.key);
      const zoom = start < end ? [start, end] : idle && this.get("zoom") === "all" ? "all" : null;
      const [value, textContent] = !zoom ? ["all", "Show the whole run"] : ["", zoom === "all" ? "Skip the slow start" : "Reset zoom"];
      Object.assign(this.root.querySelector(".unzoom"), { hidden: !zoom && !idle, value, textContent });
      const [timeline, listings, pack] = await Promise.all([source.timeline(this.key, zoom), this.listings(), this.holders && source.holders(this.key)]);
      if (turn !== this.turn) return;
      const listing = listings.find(({ name }) => name === this.get("at")) ?? listings.findLast(({ name }) => name.startsWith("oom")) ?? listings[0];
      if (this.holders) this.drawHolders(listings, listing);
      if (this.holders) drawKeepers(this.root.querySelector("#keepers"), pack.keepers[this.key] ?? [], this.get("census"));
      Object.assign(this, { timeline, instant: this.holders && listing });
      await this.drawTimeline();
      await Promise.all(this.peers.map((peer) => peer.drawTimeline()));
    } catch (error) {
      this.root.querySelector(".chart-note").textContent = error.message;
    }
    if (turn === this.turn) this.root.setAttribute("aria-busy", false);
  }

  async listings() {
    if (!this.holders) return [];
    const clicked = this.source.holdersAt && this.numbers("click");
    const packs = await Promise.all([this.source.holders(this.key), ...(clicked ? [this.source.holdersAt(this.key, clicked)] : [])]);
    return packs.flatMap((pack) => (pack.listings[this.key] ?? []).map((listing) => ({ ...listing, pack })));
  }

  options() {
    const wanted = (name) => [this, ...this.peers].some(({ place }) => place?.[name]);
    const scope = this.place.kind === "gpu" ? (this.get("scope") ?? (wanted("whole") ? "whole" : "tensors")) : "tensors";
    const byRank = this.get("stack") ? this.get("stack") === "rank" : wanted("byRank");
    return { stack: byRank ? "rank" : "category", whole: scope === "whole", instant: this.instant };
  }

  async drawTimeline() {
    const hasPlotly = await this.plotly;
    const { place, timeline, source } = this;
    if (!place) return;
    const [note, legend] = [".chart-note", ".chart-legend"].map((name) => this.root.querySelector(name));
    const options = this.options();
    press(this.choice("stack"), options.stack);
    press(this.choice("scope"), options.whole ? "whole" : "tensors");
    this.choice("scope").hidden = place.kind !== "gpu";
    this.chart.hidden = !hasPlotly || !timeline?.x.length;
    if (this.chart.hidden) {
      legend.replaceChildren();
      note.textContent = hasPlotly ? "No allocation was recorded here." : "The chart was left out of this file for its size. memtrace serve draws it.";
      return;
    }
    // Runs that stand side by side share a scale.
    const alike = this.peers.filter((peer) => peer.timeline && peer.place.kind === place.kind);
    const top = Math.max(0, ...alike.map((peer) => highestLevel(peer.place, peer.timeline, peer.options())));
    const drawn = await drawChart(this.chart, place, timeline, { ...options, top });
    this.time = drawn.time;
    legend.replaceChildren(...drawn.legend);
    note.textContent = [
      place.kind === "host" ? "Sampled from /proc, so a brief peak can pass unseen." : "Each point is the highest of its stretch.",
      source.outlined?.includes(this.key) ? "This is an outline; memtrace serve has the detail." : "",
      TOUCH_ONLY ? "" : "Drag to zoom.",
      source.holdersAt && this.holders ? "Click for the holders at an instant." : "",
    ].join(" ");
    this.listen();
  }

  listen() {
    if (this.listening) return;
    this.listening = true;
    this.chart.on("plotly_relayout", (change) => {
      const ends = [0, 1].map((end) => Math.round(change[`xaxis.range[${end}]`] * this.time.size));
      if (ends[0] < ends[1]) this.change({ zoom: ends.join() });
    });
    this.chart.on("plotly_doubleclick", () => this.change({ zoom: null }));
    this.chart.on("plotly_click", ({ points }) => {
      const hit = points.find(({ data }) => data.name === "total");
      if (!hit || !this.source.holdersAt || !this.holders) return;
      const point = Math.min(hit.pointIndex, this.timeline.x.length - 1);
      const [leader, seq] = this.timeline.events[point];
      const instant = [runningTotals(this.timeline.x)[point], ...(seq == null ? [] : [leader, seq])];
      this.change({ at: "instant", click: instant.join() });
    });
  }

  drawHolders(listings, listing) {
    const options = { flame: this.get("flame") === "module" ? "module" : "stack", libraries: Boolean(this.get("libraries")) };
    this.choice("at").replaceChildren(...listings.map(({ name, label }) => make("button", { value: name }, label)));
    press(this.choice("at"), listing?.name);
    press(this.choice("flame"), options.flame);
    const libraries = this.holders.querySelector(".libraries");
    libraries.checked = options.libraries;
    libraries.parentElement.hidden = options.flame !== "stack";

    const note = this.holders.querySelector(".holders-note");
    note.textContent = listing ? this.describe(listing) : "No holders are listed for this place.";
    // Leave open stacks and the graph's focus alone unless there is something new to show.
    const subject = JSON.stringify([this.key, listing?.name, listing?.bytes, listing?.rows.length, this.get("click"), options]);
    if (subject === this.subject) return;
    this.subject = subject;
    const holders = listing ? unpackHolders(listing, listing.pack) : [];
    drawFlame(this.holders.querySelector(".flame"), flameTree(holders, (holder) => flamePath(holder, options)));
    drawHolders(this.holders, holders);
  }

  describe({ bytes, x, exact, rows }) {
    const what = this.place.kind === "host" ? "CPU tensors" : "tensors";
    return [
      `${plain(this.place.title)}: ${formatSize(bytes)} in ${what}${x == null ? "" : ` at ${formatPosition(this.place, x)}`}.`,
      exact ? "" : "Events are missing here, so some holders are unknown.",
      rows.length ? "Click a box to widen it, or a row for its whole stack." : "",
    ].join(" ");
  }

  choice(name) {
    return this.root.querySelector(`[data-choice="${name}"]`);
  }
}
