// The panel for the chosen operator.

/** @import { Complaint, Counters, Detail, Network, Operator, Stats } from "./api.js" */
/** @import { Figure } from "./dom.js" */
import * as api from "./api.js";
import { byId, fill, html, inputById, linkTo, menuById, offer, resetMenu, setFigures, setText, table } from "./dom.js";
import * as format from "./format.js";
import * as plot from "./plot.js";
import * as rates from "./rates.js";
import * as state from "./state.js";
import * as why from "./why.js";

/** A string, a comment or a number. Splitting at it leaves these at the odd places. */
const TOKEN = /("(?:\\.|[^"\\\n])*"|\/\*.*?\*\/|(?<![\w.#])\d[\d.]*[a-z]*\b)/;

/** More neighbours than this are folded. */
const LISTED = 8;

const panel = byId("detail");
const output = menuById("output");
const keySearch = inputById("key-search");

/** @param {string} source */
function highlight(source) {
  return source.split(TOKEN).map((text, at) => {
    if (at % 2 === 0) return text;
    return html("span", text.startsWith('"') ? "quoted" : text.startsWith("/") ? "faint" : "literal", text);
  });
}

/** @param {Operator} operator @param {Counters | undefined} counters @returns {Figure[]} */
function figures({ name, role, outputs }, counters) {
  if (!counters) return [["status", "not started", "warn"]];
  const { waiting, backlog, keys, timers, counts, measures } = counters;
  /** @param {string} label @param {rates.Counter} counter @returns {Figure} */
  const flow = (label, counter) => [`${label} · ${format.rate(rates.current(name, counter))}`, format.exact(counters[counter])];
  /** @type {Figure[]} */
  const all = [...(role === "source" ? [] : [flow("in", "received")]), ...(outputs ? [flow("out", "emitted")] : [])];
  all.push(["queued", format.exact(waiting)]);
  if (backlog || (counters.outage && role === "sink")) all.push(["backlog", format.exact(backlog), counters.outage ? "bad" : ""]);
  for (const [label, count] of Object.entries({ keys, timers, ...counts })) {
    if (count) all.push([label, format.exact(count), label === "rejected" ? "bad" : ""]);
  }
  for (const [label, value] of Object.entries(measures)) all.push([label, String(format.scalar(value).textContent)]);
  return all;
}

/** @param {Detail} detail @param {Counters | undefined} counters @param {number} now */
function showComplaints({ complaints }, counters, now) {
  /** @param {string} tone @param {string} heading @param {Complaint} complaint */
  const entry = (tone, heading, { text, at }) => [tone, heading, `${format.time(at)}, ${format.duration(now - at)} ago`, text];
  const latestFirst = Object.entries(complaints).sort(([, a], [, b]) => b.at - a.at);
  const entries = latestFirst.map(([kind, complaint]) =>
    kind === "failed"
      ? entry("bad", "Failed", complaint)
      : entry("warn", kind === "rejected" ? "Last reject" : `Last warning (${kind})`, complaint),
  );
  if (counters?.outage) entries.unshift(entry("bad", "Its peer went down", counters.outage));
  fill(byId("complaints"), entries, () =>
    entries.map(([tone, heading, when, text]) => html("li", tone, html("p", "", html("b", "", heading), html("time", "", when)), text)),
  );
}

/** @param {Network} network @param {Operator} operator */
function showNeighbours({ nodes, links }, operator) {
  const producers = links.filter((link) => nodes[link.to] === operator).map((link) => nodes[link.from].name);
  const consumers = links.filter((link) => nodes[link.from] === operator).map((link) => nodes[link.to].name);
  const lists = Object.entries({ from: producers, to: consumers }).filter(([, names]) => names.length);
  fill(byId("neighbours"), lists, () =>
    lists.map(([word, all]) => {
      const names = [...new Set(all)].map(linkTo);
      if (names.length <= LISTED) return html("p", "", html("span", "faint", word), ...names);
      return html("details", "", html("summary", "", `${word} ${names.length} operators`), html("p", "", ...names));
    }),
  );
}

/** @param {string} name @param {Detail} detail @param {number} now */
function showState(name, { state: inspected, age }, now) {
  const { clock, ended, bytes, ...rest } = inspected ?? {};
  const isSearch = keySearch.value.trim() !== "";
  fill(byId("state"), [name, rest], () => state.render(rest, name));
  setText(byId("keys-note"), age === null ? "Reading…" : state.note(rest, isSearch));
  state.countDown(byId("state"), now);
  keySearch.hidden = !isSearch && !(Number(rest.keys) > 1) && document.activeElement !== keySearch;
  byId("inspection").hidden = keySearch.hidden && !byId("state").hasChildNodes() && !byId("keys-note").hasChildNodes();
  const facts = [
    bytes ? format.bytes(Number(bytes)) : "",
    ended ? "its input has ended" : format.isTime(clock) ? `clock ${format.time(Date.parse(clock))}` : "",
    age && age > 2 ? `read ${format.duration(age * 1000)} ago` : "",
  ];
  setText(byId("size"), facts.filter(Boolean).join(" · "));
}

/** Opens the panel for an operator, or closes it. @param {Operator | undefined} operator */
export function open(operator) {
  const isOther = panel.hidden || byId("name").textContent !== operator?.name;
  panel.hidden = !operator;
  if (!operator) return;
  setText(byId("name"), operator.name);
  setText(byId("kind"), operator.kind);
  if (!isOther) return;
  resetMenu(output);
  keySearch.value = "";
  plot.reset();
  why.reset(operator.name);
  for (const id of ["state", "tuples"]) setText(byId(id), "");
  panel.classList.add("loading");
  panel.scrollTop = 0;
  byId("name").focus();
}

/** The listener is told when the panel needs other data. @param {() => void} listener */
export function onQuestion(listener) {
  output.addEventListener("change", listener);
  keySearch.addEventListener("input", listener);
  plot.onQuestion(listener);
}

/**
 * Asks about an operator, and shows the answer. Gives false if the state has yet to be read.
 * @param {Network} network @param {Operator} operator @param {Stats} stats @param {() => boolean} isLatest
 */
export async function load(network, operator, stats, isLatest) {
  const stream = { name: operator.name, output: Number(output.value) };
  const detail = await api.detail({ ...stream, search: keySearch.value });
  if (!isLatest()) return true;
  const { source, streams, fields, tuples } = detail;
  const counters = api.countersOf(stats, operator.name);
  panel.classList.remove("loading");
  setText(byId("summary"), detail.summary?.replaceAll("`", "") ?? "");
  setFigures(byId("counters"), figures(operator, counters));
  showComplaints(detail, counters, stats.now);
  why.update(network, detail);
  setText(byId("place"), detail.place ?? "");
  fill(byId("source"), source, () => highlight(source));
  showNeighbours(network, operator);
  offer(output, streams.map((name, at) => [String(at), name ? `${at + 1}: ${name}` : `output ${at + 1}`]), "0");
  output.hidden = streams.length < 2;
  showState(operator.name, detail, stats.now);
  fill(byId("tuples"), [fields, tuples], () => [
    table(fields.map(({ name }) => name), tuples.map((tuple) => tuple.map(format.scalar))),
    tuples.length ? "" : html("p", "faint", "None yet. They appear here as they pass."),
  ]);
  await plot.load(stream, network, detail, isLatest);
  return detail.age !== null;
}
