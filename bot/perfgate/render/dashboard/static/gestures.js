// What a mouse, a pen or fingers do on a chart: a tap, a drag, a pinch and a double tap.
"use strict";

const LEAST_DRAG_PX = 8;
const DOUBLE_TAP_MS = 400;

class Gestures {
  // `listeners` has pick(position), zoom(first, last, options) and reset().
  constructor(plot, listeners) {
    this.plot = plot;
    this.listeners = listeners;
    this.pointers = new Map();
    plot.over.addEventListener("pointerdown", (event) => this.press(event));
    plot.over.addEventListener("pointermove", (event) => this.move(event));
    plot.over.addEventListener("pointerup", (event) => this.lift(event));
    plot.over.addEventListener("pointercancel", (event) => this.forget(event));
    plot.over.addEventListener("dblclick", listeners.reset);
  }

  offset({ clientX }) {
    const { left, width } = this.plot.over.getBoundingClientRect();
    return Math.min(Math.max(clientX - left, 0), width);
  }

  // The middle of two fingers, and how far apart they are.
  grip() {
    const [one, other] = this.pointers.values();
    const gap = Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY);
    return { middle: (this.offset(one) + this.offset(other)) / 2, gap: Math.max(gap, 1) };
  }

  select(from, to) {
    const height = this.plot.over.clientHeight;
    this.plot.setSelect({ left: Math.min(from, to), width: Math.abs(to - from), top: 0, height }, false);
  }

  press(event) {
    if (event.button !== 0) return;
    this.plot.over.setPointerCapture(event.pointerId);
    this.pointers.set(event.pointerId, event);
    this.start = this.pointers.size === 1 ? this.offset(event) : null;
    if (this.start !== null) return;
    const { middle, gap } = this.grip();
    const { min, max } = this.plot.scales.x;
    this.pinch = { anchor: this.plot.posToVal(middle, "x"), gap, span: max - min };
    this.select(0, 0);
  }

  move(event) {
    if (!this.pointers.has(event.pointerId)) return;
    this.pointers.set(event.pointerId, event);
    if (this.start !== null) return this.select(this.start, this.offset(event));
    if (this.pointers.size < 2) return;
    const { middle, gap } = this.grip();
    const span = (this.pinch.span * this.pinch.gap) / gap;
    const first = this.pinch.anchor - (span * middle) / this.plot.over.clientWidth;
    this.listeners.zoom(first, first + span, { gesture: this.pinch, isRapid: true });
  }

  lift(event) {
    const [start, end] = [this.pointers.has(event.pointerId) ? this.start : null, this.offset(event)];
    this.forget(event);
    if (start === null) return;
    const [first, last] = [Math.min(start, end), Math.max(start, end)].map((at) => this.plot.posToIdx(at));
    if (Math.abs(end - start) >= LEAST_DRAG_PX) return this.listeners.zoom(first, last);
    // Not every browser makes a double click of two taps.
    const { tap } = this;
    this.tap = event.pointerType === "touch" ? { at: end, time: event.timeStamp } : null;
    const isSecond = tap && event.timeStamp - tap.time < DOUBLE_TAP_MS && Math.abs(end - tap.at) < 3 * LEAST_DRAG_PX;
    if (isSecond) this.listeners.reset();
    else this.listeners.pick(last);
  }

  forget(event) {
    this.pointers.delete(event.pointerId);
    this.select(0, 0);
  }
}
