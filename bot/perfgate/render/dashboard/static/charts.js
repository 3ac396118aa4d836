// The rate, metric and error charts of one series, drawn by uPlot. The x axis is the position in the series.
"use strict";

const MARK_SYMBOLS = { drop: "▼", rise: "▲", wrong: "✕", broken: "!", growing: "↗", fixed: "✓", baseline: "◆", environment: "■", aside: "○" };
// Marks of one commit sit in rows of their own, so that none hides another. Faults go below.
const MARK_ROWS = { drop: 0, rise: 0, fixed: 0, baseline: 1, environment: 2 };
const ROW_HEIGHT = 11;
// A log axis has no zero, so an exact match is drawn this far below the limit.
const EXACT_ERROR = 1e-4;
const WHOLE_STEPS = [1, 10, 100, 1e3, 1e4, 1e5].flatMap((power) => [power, 2 * power, 5 * power]);

class Charts {
  // `listeners` has hover(position or null), and those of Gestures.
  constructor(series, listeners) {
    this.series = series;
    this.listeners = listeners;
    this.held = null;
    this.style = getComputedStyle(document.body);
    this.plots = [this.ratePlot(), ...series.metrics.map((metric, at) => this.metricPlot(metric, `metric-${at}`))];
    if (series.errors.some((error) => error !== null)) this.plots.push(this.errorPlot());
  }

  show(first, last, held) {
    this.held = held;
    const pad = Math.max(0.3, (last - first) / 100);
    for (const plot of this.plots) plot.setScale("x", { min: first - pad, max: last + pad });
  }

  resize() {
    for (const plot of this.plots) plot.setSize({ width: plot.root.parentNode.clientWidth, height: plot.height });
  }

  destroy() {
    for (const plot of this.plots) plot.destroy();
    document.getElementById("metrics").replaceChildren();
  }

  colour(name) {
    return this.style.getPropertyValue(`--${name}`);
  }

  ratePlot() {
    const { rates, margins } = this.series;
    const bound = (sign) =>
      rates.map((rate, at) => (margins[at] === null ? null : rate * Math.exp(sign * margins[at])));
    const edge = { width: 0, points: { show: false }, auto: false };
    return this.plot("rate", rates, [bound(1), bound(-1)], {
      height: 290,
      topPadding: 3 * ROW_HEIGHT + 4,
      series: [edge, edge],
      bands: [{ series: [2, 3], fill: this.colour("band") }],
      scale: { range: (_, low, high) => this.rateRange(low, high) },
      axis: { values: (_, ticks) => ticks.map(format.rate) },
      draw: (plot) => {
        this.drawBaselines(plot);
        this.drawSymbols(plot);
      },
    });
  }

  metricPlot({ name, values, limits, better }, id) {
    const about = `${better} is better${limits.length ? "; the limit is dashed" : ""}`;
    const holder = Object.assign(element("div", ""), { id });
    document.getElementById("metrics").append(element("h3", "", `${name} `, element("small", "", about)), holder);
    const range = (_, low, high) => {
      const ends = [low, high, ...limits].filter((end) => end !== null);
      const [least, most] = ends.length ? [Math.min(...ends), Math.max(...ends)] : [0, 1];
      const pad = Math.max(0.1 * (most - least), 0.005 * Math.abs(most)) || 1;
      return [least - pad, most + pad];
    };
    return this.plot(id, values, [], {
      height: 170,
      topPadding: 8,
      series: [],
      scale: { range },
      axis: { values: (_, ticks) => ticks.map((tick) => String(Number(tick.toPrecision(5)))) },
      draw: (plot) => limits.forEach((limit) => this.drawLevel(plot, limit, -Infinity, Infinity, "drop")),
    });
  }

  errorPlot() {
    const { errors, errorLimit } = this.series;
    const least = errors.reduce((low, error) => (error ? Math.min(low, error) : low), EXACT_ERROR * errorLimit || 1e-12);
    const decades = (low, high) => [
      10 ** Math.floor(Math.log10(Math.min(low ?? least, errorLimit || least) / 1.5)),
      10 ** Math.ceil(Math.log10(1.5 * Math.max(high ?? least, errorLimit))),
    ];
    return this.plot("error", errors.map((error) => (error === 0 ? least : error)), [], {
      height: 150,
      topPadding: 8,
      series: [],
      scale: { distr: 3, range: (_, low, high) => decades(low, high) },
      axis: {
        splits: (_, axis, low, high) => Charts.powersOfTen(low, high),
        filter: (_, ticks) => ticks,
        values: (_, ticks) => ticks.map(format.error),
      },
      draw: (plot) => errorLimit && this.drawLevel(plot, errorLimit, -Infinity, Infinity, "drop"),
    });
  }

  static powersOfTen(low, high) {
    const [first, last] = [low, high].map((value) => Math.round(Math.log10(value)));
    const step = Math.ceil((last - first) / 4);
    return Array.from({ length: Math.floor((last - first) / step) + 1 }, (_, at) => 10 ** (first + at * step));
  }

  // The rates decide the range, since one wide interval would flatten all the rest.
  rateRange(low, high) {
    if (low === null) return [0, 1];
    const known = this.series.margins.filter((margin) => margin !== null).slice(-200);
    const typical = known.sort((one, other) => one - other)[known.length >> 1] ?? 0;
    const pad = Math.max(0.08 * (high - low), high * Math.max(typical, this.series.threshold / 2));
    return [Math.max(0, low - pad), high + pad];
  }

  line() {
    return { stroke: this.colour("line"), width: 1.5, points: { size: 5, fill: this.colour("line") } };
  }

  // The line passes by the commits that are aside: uPlot leaves no gap for undefined.
  plot(id, values, further, { height, topPadding, series, bands, scale, axis, draw }) {
    const holder = document.getElementById(id);
    const grid = { stroke: this.colour("grid"), width: 1 };
    const common = { stroke: this.colour("muted"), font: "12px system-ui, sans-serif", grid, ticks: { show: false } };
    const positions = this.series.rates.map((_, at) => at);
    const { asides } = this.series;
    const hasLine = asides.includes(null);
    const columns = [values, ...further].map((column) => column.map((value, at) => (hasLine && asides[at] ? undefined : value)));
    const commitAxis = {
      size: 44,
      gap: 9,
      space: 100,
      grid: { show: false },
      incrs: WHOLE_STEPS,
      values: (_, ticks) => ticks.map((position) => this.tick(position)),
    };
    const options = {
      width: holder.clientWidth,
      height,
      padding: [topPadding, 28, 0, 0],
      legend: { show: false },
      cursor: {
        y: false,
        points: { show: false },
        drag: { x: false, setScale: false },
        sync: { key: "commits" },
        bind: { dblclick: () => null, mousedown: () => null },
      },
      scales: { x: { time: false }, y: scale },
      axes: [
        { ...common, ...commitAxis },
        { ...common, size: 58, ...axis },
      ],
      series: [{}, this.line(), ...series],
      bands,
      hooks: {
        drawAxes: [(plot) => this.drawRules(plot)],
        draw: [draw, (plot) => this.drawAsides(plot, values), (plot) => this.drawHeld(plot, values)],
        setCursor: [(plot) => this.listeners.hover(plot.cursor.idx ?? null)],
      },
    };
    const plot = new uPlot(options, [positions, ...columns], holder);
    new Gestures(plot, this.listeners);
    return plot;
  }

  tick(position) {
    const { commits, seconds } = this.series;
    return position in seconds ? `${format.date(seconds[position])}\n${format.commit(commits[position])}` : "";
  }

  inView(plot, position) {
    return plot.scales.x.min <= position && position <= plot.scales.x.max;
  }

  stroke(plot, colour, dashes, from, to) {
    const { ctx } = plot;
    ctx.save();
    ctx.strokeStyle = this.colour(colour);
    ctx.lineWidth = uPlot.pxRatio;
    ctx.setLineDash(dashes.map((length) => length * uPlot.pxRatio));
    ctx.beginPath();
    ctx.moveTo(...from);
    ctx.lineTo(...to);
    ctx.stroke();
    ctx.restore();
  }

  drawRule(plot, position, colour, dashes) {
    const x = plot.valToPos(position, "x", true);
    this.stroke(plot, colour, dashes, [x, plot.bbox.top], [x, plot.bbox.top + plot.bbox.height]);
  }

  // The commits among which an event lies.
  drawSpan({ ctx, bbox, scales, valToPos }, previous, latest) {
    const [left, right] = [previous, latest].map((at) => valToPos(clamp(at, scales.x.min, scales.x.max), "x", true));
    ctx.save();
    ctx.fillStyle = this.colour("span");
    ctx.fillRect(left, bbox.top, right - left, bbox.height);
    ctx.restore();
  }

  drawRules(plot) {
    for (const { position, kind, span } of this.series.marks) {
      if (span) this.drawSpan(plot, ...span);
      if (!["baseline", "fixed"].includes(kind) && this.inView(plot, position)) {
        this.drawRule(plot, position, kind, kind === "environment" ? [2, 3] : []);
      }
    }
  }

  drawLevel(plot, value, first, last, colour) {
    const { x, y } = plot.scales;
    if (value < y.min || value > y.max || first > x.max || last < x.min) return;
    const [left, right] = [Math.max(first, x.min), Math.min(last, x.max)].map((at) => plot.valToPos(at, "x", true));
    const height = plot.valToPos(value, "y", true);
    this.stroke(plot, colour, [6, 4], [left, height], [right, height]);
  }

  // Each baseline holds until the next.
  drawBaselines(plot) {
    const { marks, asides } = this.series;
    const pins = marks.filter(({ kind, position }) => kind === "baseline" && !asides[position]).map(({ position }) => position);
    pins.forEach((pin, at) => this.drawLevel(plot, this.series.rates[pin], pin, pins[at + 1] ?? Infinity, "baseline"));
  }

  drawSymbols(plot) {
    const { ctx, bbox } = plot;
    const write = (symbol, colour, position, y) => {
      if (!this.inView(plot, position)) return;
      ctx.fillStyle = this.colour(colour);
      ctx.fillText(symbol, plot.valToPos(position, "x", true), y);
    };
    ctx.save();
    ctx.font = `${ROW_HEIGHT * uPlot.pxRatio}px system-ui, sans-serif`;
    ctx.textAlign = "center";
    ctx.textBaseline = "bottom";
    for (const { position, kind } of this.series.marks) {
      const height = MARK_ROWS[kind] * ROW_HEIGHT * uPlot.pxRatio;
      if (kind in MARK_ROWS) write(MARK_SYMBOLS[kind], kind, position, bbox.top - height);
    }
    for (const [kind, texts] of Object.entries(this.series.problems)) {
      let free = -Infinity;
      for (const position of Object.keys(texts).map(Number)) {
        const x = plot.valToPos(position, "x");
        if (x < free) continue;
        write(MARK_SYMBOLS[kind], kind, position, bbox.top + bbox.height);
        free = x + ROW_HEIGHT;
      }
    }
    ctx.restore();
  }

  // A value outside the axis sits on its edge, since a commit that is aside does not widen it.
  drawDot(plot, position, value, fill, outline) {
    if (value === null || !this.inView(plot, position)) return;
    const { ctx, scales } = plot;
    const centre = [plot.valToPos(position, "x", true), plot.valToPos(clamp(value, scales.y.min, scales.y.max), "y", true)];
    ctx.save();
    ctx.fillStyle = this.colour(fill);
    ctx.strokeStyle = this.colour(outline);
    ctx.lineWidth = uPlot.pxRatio;
    ctx.beginPath();
    ctx.arc(...centre, 3.5 * uPlot.pxRatio, 0, 2 * Math.PI);
    ctx.fill();
    ctx.stroke();
    ctx.restore();
  }

  drawAsides(plot, values) {
    this.series.asides.forEach((aside, at) => aside && this.drawDot(plot, at, values[at], "panel", "muted"));
  }

  drawHeld(plot, values) {
    if (this.held === null || !this.inView(plot, this.held)) return;
    this.drawRule(plot, this.held, "muted", [1, 2]);
    this.drawDot(plot, this.held, values[this.held], "text", "text");
  }
}
