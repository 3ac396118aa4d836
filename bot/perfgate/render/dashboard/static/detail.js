// One case in detail: which commits are in view, which one is held, and the text beside the charts.
"use strict";

const USUAL_IN_VIEW = 200;
const FEWEST_IN_VIEW = 5;

class Detail {
  // `go` changes the address, which comes back through `show`.
  constructor(series, go, view) {
    this.series = series;
    this.go = go;
    this.view = view;
    this.end = series.rates.length - 1;
    this.slider = document.getElementById("charts");
    this.slider.setAttribute("aria-valuemax", this.end);
    const isChecked = series.errors.some((error) => error !== null);
    document.getElementById("limit").textContent = isChecked
      ? `relative L2 against the reference; the limit of ${format.error(series.errorLimit)} is dashed`
      : "none was recorded for this case";
    const remarks = series.remarks.map(({ state, text, detail }) =>
      element("li", state, ...phrases(text), ...(detail ? [element("small", "", detail)] : [])),
    );
    document.getElementById("remarks").replaceChildren(...remarks);
    const rows = eventRows(series, (position) => {
      this.hold(position);
      this.slider.focus();
    });
    document.getElementById("events").replaceChildren(...rows);
    this.draw();
  }

  // Colours are painted into the canvas, so a new theme needs a new drawing.
  draw() {
    this.charts?.destroy();
    this.charts = new Charts(this.series, {
      hover: (position) => this.describe(position ?? this.held),
      pick: (position) => this.hold(position),
      zoom: (first, last, options) => this.zoom(first, last - first + 1, options),
      reset: () => this.reset(),
    });
    this.show(this.view);
  }

  destroy() {
    this.charts.destroy();
    for (const id of ["remarks", "readout", "events", "limit", "missing"]) document.getElementById(id).replaceChildren();
  }

  show(view) {
    this.view = view;
    const [from, to, at] = [view.from, view.to, view.at].map((name) => this.series.names.indexOf(name));
    const newest = view.last === "all" ? Infinity : Number(view.last) || USUAL_IN_VIEW;
    [this.first, this.last] = from >= 0 && to >= 0 ? this.range(from, to - from + 1) : this.range(Infinity, newest);
    if (at >= 0) [this.first, this.last] = this.rangeWith(at);
    const { asides } = this.series;
    const newestOwn = asides.findLastIndex((aside, position) => !aside && position <= this.last);
    this.held = at >= 0 ? at : newestOwn >= this.first ? newestOwn : this.last;
    const unknown = [view.from, view.to, view.at].find((name) => name && !this.series.names.includes(name));
    document.getElementById("missing").textContent = unknown ? `This case has no stored run of commit ${unknown}.` : "";
    this.charts.show(this.first, this.last, this.held);
    this.slider.setAttribute("aria-valuenow", this.held);
    this.slider.setAttribute("aria-valuetext", this.describe(this.held));
    for (const button of document.querySelectorAll("#ranges [value]")) {
      const count = button.value === "all" ? Infinity : Number(button.value);
      button.hidden = count > this.end && count !== Infinity;
      button.ariaPressed = this.last === this.end && this.count === Math.min(count, this.end + 1);
    }
    document.getElementById("reset").disabled = !(view.last || view.from || view.to || view.at);
  }

  get count() {
    return this.last - this.first + 1;
  }

  // The first and last of `count` commits from `first`, moved to where there are any.
  range(first, count) {
    const size = Math.min(Math.max(Math.round(count), FEWEST_IN_VIEW), this.end + 1);
    const start = clamp(Math.round(first), 0, this.end + 1 - size);
    return [start, start + size - 1];
  }

  rangeWith(position) {
    const isInView = this.first <= position && position <= this.last;
    return isInView ? [this.first, this.last] : this.range(position - this.count / 2, this.count);
  }

  zoom(first, count, options) {
    const { names } = this.series;
    const [start, end] = this.range(first, count);
    const at = this.view.at && names[clamp(this.held, start, end)];
    this.go({ last: "", from: names[start], to: names[end], at }, options);
  }

  showNewest(last) {
    const staysInView = last === "all" || this.held > this.end - last;
    this.go({ last, from: "", to: "", at: staysInView ? this.view.at : "" });
  }

  hold(wanted, options) {
    const { names } = this.series;
    const position = clamp(wanted, 0, this.end);
    const [first, last] = this.rangeWith(position);
    const range = last === this.end && first === this.first && !this.view.from ? {} : { last: "", from: names[first], to: names[last] };
    this.go({ ...range, at: names[position] }, options);
  }

  reset() {
    this.go({ last: "", from: "", to: "", at: "" });
  }

  press(event) {
    const options = { gesture: "keys", isRapid: event.repeat };
    const marked = this.series.marks.map(({ position }) => position);
    const hold = (position) => this.hold(position ?? this.held, options);
    const scale = (factor) => this.zoom(this.held - (this.count * factor) / 2, this.count * factor, options);
    const action = {
      ArrowLeft: () => hold(this.held - 1),
      ArrowRight: () => hold(this.held + 1),
      PageUp: () => hold(marked.findLast((position) => position < this.held)),
      PageDown: () => hold(marked.find((position) => position > this.held)),
      Home: () => hold(0),
      End: () => hold(this.end),
      "+": () => scale(0.5),
      "=": () => scale(0.5),
      "-": () => scale(2),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }

  // Shows one commit's figures under the charts, and returns them as a sentence.
  describe(position) {
    const { commits, seconds, asides, rates, margins, errors, problems, marks } = this.series;
    if (!(position in rates)) return "";
    const [rate, margin, error] = [rates[position], margins[position], errors[position]];
    const parts = [commitLink(commits[position]), element("time", "", format.date(seconds[position]))];
    const add = (kind, text) => parts.push(element("span", kind, ...phrases(`${MARK_SYMBOLS[kind]}\u00a0${text}`)));
    if (asides[position]) add("aside", asides[position]);
    if (rate !== null) {
      const ends = [-margin, margin].map((shift) => format.rate(rate * Math.exp(shift)));
      const interval = element("span", "whole", `(${margin === null ? "one instance" : ends.join(" to ")})`);
      parts.push(element("span", "", element("b", "whole", format.rate(rate)), " a second ", interval));
    }
    for (const { name, values } of this.series.metrics) {
      if (values[position] !== null) parts.push(element("span", "", `${name} `, element("b", "whole", String(values[position]))));
    }
    if (error !== null) parts.push(element("span", "whole", `error ${format.error(error)}`));
    for (const [kind, texts] of Object.entries(problems)) if (position in texts) add(kind, texts[position]);
    for (const mark of marks) if (mark.position === position && !(mark.kind in problems)) add(mark.kind, mark.text);
    document.getElementById("readout").replaceChildren(...parts);
    return parts.map((part) => part.textContent).join(", ");
  }
}
