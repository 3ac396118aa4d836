// The list of one case's events, the newest first.
"use strict";

const EVENTS_SHOWN = 100;
const COPIED_MS = 2000;

function eventRows({ commits, seconds, marks }, hold) {
  const rows = marks.slice(-EVENTS_SHOWN).reverse().map(({ position, kind, text, command, span }) => {
    const button = element("button", kind, `${MARK_SYMBOLS[kind]} ${kind[0].toUpperCase()}${kind.slice(1)}`);
    button.addEventListener("click", () => hold(position));
    const said = element("div", "", button, " ", ...phrases(text), ...(command ? [copyable(command)] : []));
    const commit = span ? rangeLink(commits[span[0]], commits[span[1]]) : commitLink(commits[position]);
    return element("li", "", element("time", "", format.date(seconds[position])), commit, said);
  });
  if (marks.length > EVENTS_SHOWN) rows.push(element("li", "none", "Older events are marked in the chart."));
  if (!marks.length) rows.push(element("li", "none", "Nothing has happened to this case."));
  return rows;
}

function copyable(command) {
  const [code, button] = [element("code", "", command), element("button", "", "Copy")];
  button.ariaLive = "polite";
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(command);
      button.textContent = "Copied";
    } catch {
      // A page that is served over plain HTTP has no clipboard of its own.
      getSelection().selectAllChildren(code);
      button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    }
    setTimeout(() => (button.textContent = "Copy"), COPIED_MS);
  });
  return element("div", "command", code, button);
}
