// The whole view lives in the address, as #CASE?NAME=VALUE&..., so links, reloads and Back all work.
// Controls only ever call `address.go`, and the page is drawn from `address.view` alone.
"use strict";

// Filters; then the newest `last` commits or those `from` one `to` another, and the one held `at`.
const VIEW_FIELDS = ["text", "runner", "precision", "state", "last", "from", "to", "at"];
// Browsers refuse a page that rewrites its address many times a second.
const SETTLE_MS = 200;

class Address {
  constructor(onChange) {
    this.onChange = onChange;
    this.read();
    addEventListener("hashchange", () => {
      this.read();
      onChange();
    });
  }

  read() {
    clearTimeout(this.timer);
    const [, key, query] = location.hash.match(/^#?([^/?]*)[^?]*(.*)/);
    const given = new URLSearchParams(query);
    this.view = { key, ...Object.fromEntries(VIEW_FIELDS.map((name) => [name, given.get(name) ?? ""])) };
    this.gesture = this.timer = null;
  }

  with(changes) {
    const view = { ...this.view, ...changes };
    const query = new URLSearchParams(VIEW_FIELDS.filter((name) => view[name]).map((name) => [name, view[name]]));
    return `#${view.key}?${query}`.replace(/\?$/, "");
  }

  // The steps of one `gesture`, such as typing a word, are one entry for Back. `isRapid` ones are
  // written when they pause.
  go(changes, { gesture = null, isRapid = false } = {}) {
    const [old, hash] = [this.with({}), this.with(changes)];
    if (hash === old) return;
    const isPending = this.timer !== null;
    clearTimeout(this.timer);
    this.timer = null;
    if (gesture === null || gesture !== this.gesture) {
      if (isPending) this.write(old);
      history.pushState(null, "", hash);
    } else if (isRapid) {
      this.timer = setTimeout(() => this.write(hash), SETTLE_MS);
    } else {
      this.write(hash);
    }
    this.gesture = gesture;
    this.view = { ...this.view, ...changes };
    this.onChange();
  }

  write(hash) {
    history.replaceState(null, "", hash);
  }
}
