// The list of cases with its filters, and loading the case that the address asks for.
"use strict";

// Each data file adds its document here.
const perfgateData = {};
const NO_CASE = "This dashboard has no case at that address. Choose one from the list.";

const links = [...document.querySelectorAll("#cases a")];
const filters = document.getElementById("filters");
const address = new Address(showView);
let shown = { link: undefined, detail: null };

function load(key) {
  return new Promise((resolve, reject) => {
    if (key in perfgateData) return resolve(perfgateData[key]);
    const script = document.createElement("script");
    script.src = `data/perfgate-${key}.js?${document.body.dataset.build}`;
    script.onload = script.onerror = () => (key in perfgateData ? resolve(perfgateData[key]) : reject());
    document.head.append(script);
  });
}

async function loadSeries(key) {
  const series = await load(key);
  const timeline = await load(series.timeline);
  const own = (name) => [name, series.places.map((place) => timeline[name][place] ?? null)];
  return { ...series, ...Object.fromEntries(["commits", "names", "seconds", "asides"].map(own)) };
}

function showView() {
  const { key } = address.view;
  showFilters();
  const link = key ? (links.find((each) => each.dataset.key === key) ?? null) : (visibleLinks()[0] ?? links[0]);
  // The list is one stop for the Tab key; arrows move inside it.
  const stop = link && !link.parentNode.hidden ? link : visibleLinks()[0];
  for (const each of links) {
    each.ariaCurrent = each === link ? "true" : null;
    each.tabIndex = each === stop ? 0 : -1;
  }
  for (const each of document.querySelectorAll("a[data-key]")) {
    each.href = address.with({ key: each.dataset.key, from: "", to: "", at: each.dataset.at ?? "" });
  }
  if (link === shown.link) shown.detail?.show(address.view);
  else showCase(link);
}

async function showCase(link) {
  const panel = document.getElementById("detail");
  const fail = (message) => {
    panel.dataset.status = "failed";
    document.getElementById("failure").textContent = message;
  };
  const previous = shown.detail;
  const own = (shown = { link, detail: null });
  panel.style.minHeight = `${panel.offsetHeight}px`; // the page must not jump while the case loads
  panel.dataset.status = "loading";
  previous?.destroy();
  document.getElementById("title").textContent = link?.dataset.id ?? "No such case";
  document.getElementById("machine").textContent = link?.dataset.runner ?? "";
  document.getElementById("failure").textContent = "";
  try {
    if (!link) return fail(NO_CASE);
    revealInList(link);
    const series = await loadSeries(link.dataset.key);
    if (own !== shown) return;
    own.detail = new Detail(series, go, address.view);
    panel.dataset.status = "shown";
  } catch {
    if (own === shown) fail("This case's data could not be loaded. Reload the page, or build the dashboard again.");
  } finally {
    if (own === shown) panel.style.minHeight = "";
  }
}

function go(changes, options) {
  address.go({ key: shown.link?.dataset.key ?? address.view.key, ...changes }, options);
}

// Scrolls the list alone, where scrollIntoView would move the page too.
function revealInList(link) {
  if (link.parentNode.hidden) return;
  const list = document.getElementById("cases");
  const [outer, inner] = [list, link].map((each) => each.getBoundingClientRect());
  list.scrollTop += Math.min(inner.top - outer.top, 0) + Math.max(inner.bottom - outer.bottom, 0);
}

// Where the charts are out of sight, as on a phone, choosing a case would seem to do nothing.
function revealDetail() {
  const panel = document.getElementById("detail");
  const { top } = panel.getBoundingClientRect();
  if (top < 0 || top > innerHeight / 2) panel.scrollIntoView();
}

function visibleLinks() {
  return links.filter((link) => !link.parentNode.hidden);
}

function showFilters() {
  const { text, runner, precision, state } = address.view;
  for (const control of filters.elements) {
    const value = address.view[control.name];
    // An old link may name a runner that is gone. The control must still say what hides the cases.
    if (control.options && ![...control.options].some((option) => option.value === value)) {
      control.add(new Option(value, value));
    }
    if (control.value !== value) control.value = value;
  }
  for (const button of document.querySelectorAll("#counts button")) button.ariaPressed = button.value === state;
  const words = text.toLowerCase().split(/\s+/);
  for (const { dataset, parentNode } of links) {
    parentNode.hidden = !(
      words.every((word) => dataset.id.toLowerCase().includes(word)) &&
      ["", dataset.runner].includes(runner) &&
      ["", dataset.precision].includes(precision) &&
      ["", ...dataset.states.split(" ")].includes(state)
    );
  }
  const count = visibleLinks().length;
  document.getElementById("count").textContent = count ? `${count} of ${links.length} shown` : "No case matches";
}

function choose(link, options) {
  if (!link) return;
  link.focus();
  go({ key: link.dataset.key, from: "", to: "", at: "" }, options);
}

filters.addEventListener("input", ({ target }) => {
  go({ [target.name]: target.value }, { gesture: target.options ? null : "typing" });
});
filters.addEventListener("submit", (event) => {
  event.preventDefault();
  choose(visibleLinks()[0]);
});
document.getElementById("counts").addEventListener("click", ({ target }) => {
  const state = target.closest("button")?.value;
  if (state) go({ state: state === address.view.state ? "" : state });
});
document.getElementById("cases").addEventListener("keydown", (event) => {
  const visible = visibleLinks();
  const here = visible.indexOf(event.target);
  const next = { ArrowUp: here - 1, ArrowDown: here + 1, Home: 0, End: visible.length - 1 }[event.key];
  if (next === undefined) return;
  event.preventDefault();
  choose(visible[next], { gesture: "list", isRapid: event.repeat });
});
document.querySelector("main").addEventListener("click", ({ target }) => target.closest("a[data-key]") && revealDetail());
document.getElementById("ranges").addEventListener("click", ({ target }) => {
  if (target.value) shown.detail?.showNewest(target.value);
});
document.getElementById("reset").addEventListener("click", () => shown.detail?.reset());
document.getElementById("charts").addEventListener("keydown", (event) => shown.detail?.press(event));
addEventListener("keydown", ({ key, target }) => {
  if (key === "Escape" && !(target.type === "search" && target.value)) shown.detail?.reset();
});
addEventListener("resize", () => shown.detail?.charts.resize());
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => shown.detail?.draw());

showView();
if (address.view.key) revealDetail();
