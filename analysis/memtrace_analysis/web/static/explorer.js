const KIND_NAMES = { gpu: "GPUs", host: "Hosts", cpu: "CPU tensors", pinned: "Pinned memory" };

// A timeline, and the holders under it. Its state is in the address, under names that begin with `prefix`.
class Explorer {
  constructor(root, source, plotly, prefix = "") {
    Object.assign(this, { root, plotly, prefix, turn: 0, peers: [], order: { by: HOLDER_COLUMNS[0], descending: true, all: false } });
    this.chart = root.querySelector(".chart");
    this.holders = root.querySelector("#holders");
    root.querySelector(".place").addEventListener("change", (event) => this.show(event.target.value));
    root.querySelector(".unzoom").addEventListener("click", (event) => this.change({ zoom: event.target.value || null }));
    root.querySelector(".libraries")?.addEventListener("change", (event) => this.change({ libraries: event.target.checked ? 1 : null }));
    root.addEventListener("click", ({ target }) => {
      const name = target.parentElement?.dataset.choice;
      if (name) this.change({ [name]: target.value });
    });
    followPointer(root.querySelector(".plot"), () => this.drawn, ({ position, event }) => {
      if (this.source.holdersAt && this.holders) this.change({ at: "instant", click: [position, ...(event?.[1] == null ? [] : event)].join() });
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

  // With `at`, and perhaps a position, the whole run is shown if that instant could lie outside the view.
  show(place, { at = null, position = null, ...choices } = {}) {
    const sameKind = this.source.places[place]?.kind === this.place?.kind;
    const [start, end] = this.drawn?.timeline.range ?? [];
    const isInView = sameKind && !this.numbers("zoom") && position >= start && position <= end;
    const zoom = position != null && !isInView ? { zoom: "all" } : at || !sameKind ? { zoom: null } : {};
    return this.change({ place, at, census: null, click: position, ...zoom, ...choices });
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
      const [at, x] = [this.get("at"), this.numbers("click")?.[0]];
      const asked = listings.find((each) => at === "instant" && each.x === x && each.name.startsWith("oom")) ?? listings.find(({ name }) => name === at);
      const listing = asked ?? listings.findLast(({ name }) => name.startsWith("oom")) ?? listings[0];
      if (this.holders) this.drawHolders(listings, listing, pack.keepers[this.key] ?? []);
      // A file can mark any instant, though it has the holders of only a few.
      const marked = at === "instant" && !asked && x != null ? { name: at, label: formatPosition(this.place, x), x } : listing;
      Object.assign(this, { timeline, instant: this.holders && marked });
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
    this.chart.hidden = !hasPlotly || !timeline?.x.length;
    this.choice("stack").hidden = this.chart.hidden;
    this.choice("scope").hidden = this.chart.hidden || place.kind !== "gpu";
    if (this.chart.hidden) {
      this.drawn = null;
      legend.replaceChildren();
      if (!place.history) note.textContent = "This snapshot holds only its final state. For a history, call torch.cuda.memory._record_memory_history() first.";
      else note.textContent = hasPlotly ? "No allocation was recorded here." : "The chart was left out of this file for its size. memtrace serve draws it.";
      return;
    }
    // Runs that stand side by side share a scale.
    const alike = this.peers.filter((peer) => peer.timeline && peer.place.kind === place.kind);
    const top = Math.max(0, ...alike.map((peer) => highestLevel(peer.place, peer.timeline, peer.options())));
    const drawn = await drawChart(this.chart, place, timeline, { ...options, top });
    this.drawn = { ...drawn, place, timeline };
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
      const ends = [0, 1].map((end) => Math.round(change[`xaxis.range[${end}]`] * this.drawn.time.size));
      if (ends[0] < ends[1]) this.change({ zoom: ends.join() });
    });
    this.chart.on("plotly_doubleclick", () => this.change({ zoom: null }));
  }

  drawHolders(listings, listing, censuses) {
    const offered = { folded: listing?.folded.length, stack: true, module: true, keeper: censuses.length };
    const flame = [this.get("flame"), "folded", "stack"].find((name) => Object.hasOwn(offered, name) && offered[name]);
    const options = { flame, libraries: Boolean(this.get("libraries")) };
    const census = flame === "keeper" ? (censuses.find(({ name }) => name === this.get("census")) ?? censuses[0]) : null;
    for (const [name, choices, chosen] of [["at", census ? [] : listings, listing], ["census", census ? censuses : [], census]]) {
      this.choice(name).replaceChildren(...choices.map((each) => make("button", { value: each.name }, plain(each.label))));
      press(this.choice(name), chosen?.name);
    }
    for (const button of this.choice("flame").children) button.hidden = !offered[button.value];
    press(this.choice("flame"), flame);
    const libraries = this.holders.querySelector(".libraries");
    libraries.checked = options.libraries;
    libraries.parentElement.hidden = flame !== "stack";

    const note = this.holders.querySelector(".holders-note");
    note.textContent = census ? plain(census.note) : listing ? this.describe(listing) : "No holders are listed for this place.";
    // Leave open stacks and the graph's focus alone unless there is something new to show.
    const rows = census?.rows ?? (flame === "folded" ? listing.folded : (listing?.rows ?? []));
    const subject = JSON.stringify([this.key, options, rows]);
    if (subject === this.subject) return;
    this.subject = subject;
    const holders = census ? unpackKeepers(census) : listing ? unpackHolders(rows, listing.pack) : [];
    drawFlame(this.holders.querySelector(".flame"), flameTree(holders, census ? keeperPath : (holder) => flamePath(holder, options)));
    drawHolders(this.holders, holders, this.order);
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
