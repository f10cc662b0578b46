const KIND_NAMES = { gpu: "GPUs", host: "Hosts", cpu: "CPU tensors", pinned: "Pinned memory" };

// A timeline, and the live allocations under it. Its state is in the address, under names that begin with `prefix`.
class Explorer {
  constructor(root, source, prefix = "") {
    Object.assign(this, { root, prefix, draws: 0, peers: [], order: { by: HOLDER_COLUMNS[0], descending: true, all: false } });
    this.holders = root.querySelector("#holders");
    root.querySelector(".place").addEventListener("change", (event) => this.show(event.target.value));
    root.querySelector(".unzoom").addEventListener("click", (event) => this.change({ zoom: event.target.value || null }));
    root.querySelector(".libraries")?.addEventListener("change", (event) => this.change({ libraries: event.target.checked ? 1 : null }));
    root.addEventListener("click", ({ target }) => {
      const name = target.parentElement?.dataset.choice;
      if (name) this.change({ [name]: target.value });
    });
    this.chart = new Chart(root.querySelector(".chart"), {
      describe: (position, pixel) => this.timeline?.describe(position, pixel) ?? [],
      onZoom: (range) => this.change({ zoom: range?.map(Math.round).join() }),
      onClick: (pointer, pixel) => {
        const { point, position, event } = this.timeline?.pointAt(pointer, pixel) ?? {};
        const click = [position, ...(event?.[1] == null ? [] : event)].join();
        if (point >= 0 && this.source.holdersAt && this.holders) this.change({ at: "instant", click });
      },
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

  // The place is always written, since the one that comes first can change while the job runs.
  change(changes) {
    view.set(Object.fromEntries(Object.entries({ place: this.key, ...changes }).map(([name, value]) => [this.prefix + name, value])));
    return this.draw();
  }

  // With `at`, and perhaps a position, the whole run is shown if that time could lie outside the view.
  show(place, { at = null, position = null, ...choices } = {}) {
    const sameKind = this.source.places[place]?.kind === this.place?.kind;
    const [start, end] = this.timeline?.range ?? [];
    const isInView = sameKind && !this.numbers("zoom") && position >= start && position <= end;
    const zoom = position != null && !isInView ? { zoom: "all" } : at || !sameKind ? { zoom: null } : {};
    const flame = at && this.get("flame") === "keeper" ? { flame: null } : {}; // a heap scan has a time of its own
    return this.change({ place, at, census: null, click: position, ...zoom, ...flame, ...choices });
  }

  use(source) {
    this.source = source;
    const groups = Object.entries(KIND_NAMES).map(([kind, name]) => {
      const places = Object.entries(source.places).filter(([, place]) => place.kind === kind);
      const text = ({ title, peak_bytes: peak }) => plain(title) + (peak == null ? "" : ` · peak ${formatSize(peak)}`);
      return places.length ? make("optgroup", { label: name }, ...places.map(([key, place]) => make("option", { value: key }, text(place)))) : "";
    });
    const select = this.root.querySelector(".place");
    if (!select.matches(":focus") || !select.length) select.replaceChildren(...groups);
  }

  async draw() {
    const number = ++this.draws;
    const { source } = this;
    this.key = Object.hasOwn(source.places, this.get("place")) ? this.get("place") : source.first;
    this.place = source.places[this.key];
    for (const control of this.root.querySelectorAll(".tools > :not(h2)")) control.hidden = !this.place;
    if (!this.place) {
      this.chart.element.hidden = true;
      for (const note of this.root.querySelectorAll(".hint")) note.textContent = "The trace holds no allocations.";
      return;
    }
    this.root.querySelector(".place").value = this.key;
    this.root.setAttribute("aria-busy", true);
    try {
      const [start, end] = this.numbers("zoom") ?? [];
      const canSkip = this.place.has_slow_startup && !source.coarse?.includes(this.key);
      const zoom = start < end ? [start, end] : canSkip && this.get("zoom") === "all" ? "all" : null;
      const [value, textContent] = !zoom ? ["all", "Show the whole run"] : ["", zoom === "all" ? "Skip the start-up" : "Reset zoom"];
      Object.assign(this.root.querySelector(".unzoom"), { hidden: !zoom && !canSkip, value, textContent });
      const [at, click] = [this.get("at"), this.numbers("click")];
      const [data, usual, clicked] = await Promise.all([
        source.timeline(this.key, zoom), this.holders && source.holders(this.key), this.holders && click && source.holdersAt?.(this.key, click)]);
      if (number !== this.draws) return;
      const listings = [usual, clicked].flatMap((pack) => (pack?.listings[this.key] ?? []).map((listing) => ({ ...listing, pack })));
      const x = click?.[0];
      const asked = listings.find((each) => at === "instant" && each.x === x && each.name.startsWith("oom")) ?? listings.find(({ name }) => name === at);
      const listing = asked ?? listings.findLast(({ name }) => name.startsWith("oom")) ?? listings[0];
      const scan = this.holders && this.drawHolders(listings, listing, source.scans[this.key] ?? usual.scans?.[this.key] ?? []);
      // A report file can mark any time, though it lists the live allocations at only a few.
      const marked = at === "instant" && !asked && x != null ? { name: at, label: formatPosition(this.place, x), x } : listing;
      this.selected = scan ? { ...scan, label: "Heap scan" } : marked;
      this.timeline = data?.x.length ? new Timeline(this.place, data, this.options()) : null;
      for (const explorer of [this, ...this.peers]) explorer.drawTimeline();
    } catch (error) {
      this.root.querySelector(".chart-note").textContent = error.message;
    }
    if (number === this.draws) this.root.setAttribute("aria-busy", false);
  }

  options() {
    const places = [this, ...this.peers].map(({ place }) => place).filter(Boolean);
    const needsWhole = (place) => place.whole || place.has_stray || place.has_oom || !place.peak_bytes;
    const whole = this.get("scope") ? this.get("scope") === "whole" : places.some(needsWhole);
    const byRank = this.get("stack") ? this.get("stack") === "rank" : places.some((place) => place.byRank);
    return { stack: byRank ? "rank" : "category", whole: whole && this.place.kind === "gpu" };
  }

  drawTimeline() {
    const { place, timeline, source } = this;
    if (timeline === undefined || !place) return; // nothing has arrived yet
    const [note, legend] = [".chart-note", ".chart-legend"].map((name) => this.root.querySelector(name));
    const options = this.options();
    press(this.choice("stack"), options.stack);
    press(this.choice("scope"), options.whole ? "whole" : "tensors");
    this.chart.element.hidden = legend.hidden = this.choice("stack").hidden = !timeline;
    this.choice("scope").hidden = !timeline || place.kind !== "gpu";
    if (!timeline) {
      note.textContent = place.has_history ? "No allocation was recorded here."
        : "This snapshot holds only its final state. For a history, call torch.cuda.memory._record_memory_history() first.";
      return;
    }
    // Runs that stand side by side share a scale.
    const alike = [this, ...this.peers].filter((each) => each.timeline && each.place.kind === place.kind);
    legend.replaceChildren(...timeline.draw(this.chart, Math.max(...alike.map((each) => each.timeline.top)), this.selected));
    note.textContent = [
      place.kind === "host" ? "Sampled from /proc, so a brief peak can be missed." : "Each point is the highest value in its interval.",
      source.coarse?.includes(this.key) ? "This chart has little detail, to keep the file small; memtrace serve shows all of it." : "",
      "Drag to zoom, or hold Shift and drag to pan.",
      source.holdersAt && this.holders ? "Click to list what was allocated at that time." : "",
    ].join(" ");
  }

  // Returns the heap scan that it shows, if any.
  drawHolders(listings, listing, scans) {
    const offered = { folded: listing?.folded.length, stack: true, module: true, keeper: scans.length };
    const flame = [this.get("flame"), "folded", "stack"].find((name) => Object.hasOwn(offered, name) && offered[name]);
    const options = { flame, libraries: Boolean(this.get("libraries")) };
    const scan = flame === "keeper" ? (scans.find(({ name }) => name === this.get("census")) ?? scans[0]) : null;
    for (const [name, choices, chosen] of [["at", scan ? [] : listings, listing], ["census", scan ? scans : [], scan]]) {
      refill(this.choice(name), ...choices.map((each) => make("button", { value: each.name }, plain(each.label))));
      press(this.choice(name), chosen?.name);
    }
    for (const button of this.choice("flame").children) button.hidden = !offered[button.value];
    press(this.choice("flame"), flame);
    const libraries = this.holders.querySelector(".libraries");
    libraries.checked = options.libraries;
    libraries.parentElement.hidden = flame !== "stack";

    const note = this.holders.querySelector(".holders-note");
    note.textContent = scan ? plain(scan.note) : listing ? this.describe(listing) : "No allocations are listed for this GPU or host.";
    // Leave open stacks and the graph's focus alone unless there is something new to show.
    const rows = scan?.rows ?? (flame === "folded" ? listing.folded : (listing?.rows ?? []));
    const subject = JSON.stringify([this.key, options, rows]);
    if (subject === this.subject) return scan;
    this.subject = subject;
    const holders = scan ? unpackKeepers(scan) : listing ? unpackHolders(rows, listing.pack) : [];
    drawFlame(this.holders.querySelector(".flame"), flameTree(holders, scan ? keeperPath : (holder) => flamePath(holder, options)));
    drawHolders(this.holders, holders, this.order);
    return scan;
  }

  describe({ bytes, x, exact, rows }) {
    const what = this.place.kind === "host" ? "CPU tensors" : "tensors";
    return [
      `${plain(this.place.title)}: ${formatSize(bytes)} in ${what}${x == null ? "" : ` at ${formatPosition(this.place, x)}`}.`,
      exact ? "" : "Events are missing here, so some allocations are unknown.",
      rows.length ? "Click a box to widen it, or a row for its whole stack." : "",
    ].join(" ");
  }

  choice(name) {
    return this.root.querySelector(`[data-choice="${name}"]`);
  }
}
