// The operators as a table that can be sorted.

/** @import { Counters, Operator, Stats } from "./api.js" */
/** @import { Child } from "./dom.js" */
import { countersOf } from "./api.js";
import { byId, fill, html, linkTo, table } from "./dom.js";
import * as format from "./format.js";
import * as rates from "./rates.js";

/**
 * @typedef {object} Column
 * @property {string} heading
 * @property {(operator: Operator, counters: Counters | undefined) => string | number} value What it sorts by.
 * @property {(value: string | number) => Child} cell
 */

/** From good to bad. */
const STATUSES = ["ok", "not started", "peer down", "failed"];

/** @param {Counters | undefined} counters */
const statusOf = (counters) => (!counters ? "not started" : counters.failed ? "failed" : counters.outage ? "peer down" : "ok");

/** @param {string} heading @param {(counters: Counters) => number} read @returns {Column} */
const count = (heading, read) => ({
  heading,
  value: (_, counters) => (counters ? read(counters) : 0),
  cell: (value) => html("span", value ? "number" : "number faint", format.exact(Number(value))),
});

/** @type {Column[]} */
const COLUMNS = [
  { heading: "name", value: ({ name }) => name, cell: (name) => nameCell(String(name)) },
  { heading: "kind", value: ({ kind }) => kind, cell: String },
  {
    heading: "status",
    value: (_, counters) => STATUSES.indexOf(statusOf(counters)),
    cell: (rank) => html("span", ["faint", "pill warn"].at(Number(rank)) ?? "pill bad", STATUSES[Number(rank)]),
  },
  {
    heading: "rate",
    value: (operator) => rates.current(operator.name, rates.mainCounter(operator)) ?? 0,
    cell: (rate) => html("span", rate ? "number" : "number faint", format.rate(Number(rate))),
  },
  count("in", (it) => it.received),
  count("out", (it) => it.emitted),
  count("rejects", (it) => it.counts.rejected ?? 0),
  count("queued", (it) => it.waiting),
  count("backlog", (it) => it.backlog),
  count("keys", (it) => it.keys),
];

const list = byId("list");
const order = { column: 0, isDescending: false };
/** @type {{operators: Operator[], stats?: Stats, chosen?: string}} */
const shown = { operators: [] };

/** @param {string} name */
function nameCell(name) {
  const link = linkTo(name);
  if (name === shown.chosen) link.ariaCurrent = "true";
  return link;
}

/** @param {string | number} a @param {string | number} b */
const compare = (a, b) => (typeof a === "number" ? a - Number(b) : format.compareNames(a, String(b)));

function redraw() {
  const { operators, stats, chosen } = shown;
  if (list.hidden || !stats) return;
  const rows = operators.map((operator) => COLUMNS.map(({ value }) => value(operator, countersOf(stats, operator.name))));
  rows.sort((a, b) => compare(a[order.column], b[order.column]) * (order.isDescending ? -1 : 1) || compare(a[0], b[0]));
  fill(list, [rows, order, chosen], () => {
    const headings = COLUMNS.map(({ heading }) => html("button", "", heading));
    const element = table(headings, rows.map((row) => row.map((value, at) => COLUMNS[at].cell(value))));
    headings[order.column].parentElement?.setAttribute("aria-sort", order.isDescending ? "descending" : "ascending");
    return [element];
  });
}

list.addEventListener("click", ({ target }) => {
  const column = target instanceof Element ? target.closest("th")?.cellIndex : undefined;
  if (column === undefined) return;
  // Names start from A, and numbers from the largest.
  order.isDescending = column === order.column ? !order.isDescending : !["name", "kind"].includes(COLUMNS[column].heading);
  order.column = column;
  redraw();
});

/** @param {Operator[]} operators */
export function show(operators) {
  shown.operators = operators;
  redraw();
}

/** @param {Stats} stats */
export function update(stats) {
  shown.stats = stats;
  redraw();
}

/** @param {string | undefined} name */
export function mark(name) {
  shown.chosen = name;
  redraw();
}

/** @param {string} name */
export const focus = (name) => [...list.querySelectorAll("a")].find((link) => link.textContent === name)?.focus();
