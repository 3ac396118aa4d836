// Numbers, dates and commits as a reader wants them. Text only ever enters the page as text.
"use strict";

const LONGEST_FIGURE = 24;

const format = {
  rate: (value) =>
    value.toLocaleString("en-US", value >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 }),
  error: (value) => (value === 0 ? "0" : value.toExponential(1).replace(".0", "")),
  date: (seconds) => new Date(1000 * seconds).toISOString().slice(0, 10),
  commit: (hash) => (hash ? hash.slice(0, 7) : "no commit"),
};

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

// Text whose lines break between words, and never inside a figure, a date or a commit.
function phrases(text) {
  const isFigure = (word) => /\d/.test(word) && word.length <= LONGEST_FIGURE;
  return text.split(/( )/).map((word) => (isFigure(word) ? element("span", "whole", word) : word));
}

function repositoryLink(text, page) {
  const { repository } = document.body.dataset;
  const link = element(page && repository ? "a" : "span", "commit", text);
  if (page && repository) link.href = `${repository}/${page}`;
  return link;
}

function commitLink(hash) {
  return repositoryLink(format.commit(hash), hash && `commit/${hash}`);
}

function rangeLink(good, bad) {
  return repositoryLink(`${format.commit(good)}..${format.commit(bad)}`, good && bad && `compare/${good}...${bad}`);
}
