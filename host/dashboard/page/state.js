// An operator's state. It knows no operator, and goes by the shape of the data: flat records make a table, nested
// ones a tree, and states with transitions a chart.

/** @import { Child } from "./dom.js" */
import { draw, isChart } from "./chart.js";
import { byId, html, table } from "./dom.js";
import * as format from "./format.js";

/** @typedef {Record<string, unknown>} Entries */

/** The first of these that a record has names it, and the first of the next says how it stands. */
const TITLES = ["key", "action", "name", "rule", "label"];
const STATUSES = ["status", "phase"];
/** A record's place in its parent, which goes before its name. */
const STEP = "step";
/** @type {[string, RegExp][]} */
const TONES = [["bad", /^fail/], ["good", /^(succeeded|done)/], ["busy", /^(running|fired)/], ["warn", /^waiting/]];
/** Records beyond this many in a list start folded. Those without a name are mostly alike. */
const UNFOLDED = { named: 10, nameless: 2 };
/** Splits at each ` and ` or ` then ` outside quotes. */
const CLAUSES = /((?:"(?:\\.|[^"\\])*"|`[^`]*`|[^"`])+?)(?: and | then |$)/g;

/** What the user has folded or unfolded, by its path. @type {Map<string, boolean>} */
const opened = new Map();
byId("state").addEventListener("click", ({ target }) => {
  const record = target instanceof Element ? target.closest("summary")?.parentElement : null;
  if (record instanceof HTMLDetailsElement) opened.set(record.dataset.path ?? "", !record.open);
});

/** @param {unknown} value @returns {value is Entries} */
const isRecord = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/** @param {unknown} value */
const isPlain = (value) => typeof value !== "object" || value === null;

/** @param {unknown} value */
const isEmpty = (value) => value === null || (typeof value === "object" && !Object.keys(value).length);

/** Whether it fits in a line. @param {unknown} value */
function isFlat(value) {
  if (Array.isArray(value)) return value.every(isPlain) && value.join().length < 40;
  return isRecord(value) ? Object.values(value).every(isPlain) : true;
}

/** @param {string} key */
const label = (key) => (key === "so_far" ? "so far" : key);

/** @param {string} text */
const status = (text) => html("span", `pill ${TONES.find(([, words]) => words.test(text))?.[0] ?? ""}`, text);

/** @param {unknown} value @returns {HTMLElement} */
function inline(value) {
  if (Array.isArray(value)) return html("span", "", ...value.flatMap((item, at) => [at ? ", " : "", format.scalar(item)]));
  if (!isRecord(value)) return format.scalar(value);
  const pairs = Object.entries(value).map(([key, item]) => html("span", "", html("i", "", key), format.scalar(item)));
  return html("span", "pairs", ...pairs);
}

/** The fields of a flat record inside a row get columns of their own. @param {Entries[]} rows */
function tabulate(rows) {
  /** @type {Map<string, {heading: string, cells: Child[]}>} */
  const columns = new Map();
  rows.forEach((row, at) => {
    /** @param {string[]} path @param {string} heading @param {Child} cell */
    const put = (path, heading, cell) => {
      const column = columns.get(JSON.stringify(path)) ?? { heading, cells: rows.map(() => "") };
      columns.set(JSON.stringify(path), column);
      column.cells[at] = cell;
    };
    for (const [key, value] of Object.entries(row).filter(([, value]) => !isEmpty(value))) {
      if (!isRecord(value)) put([key], label(key), inline(value));
      for (const [inner, item] of isRecord(value) ? Object.entries(value) : []) {
        put([key, inner], key === "key" ? inner : `${label(key)}: ${inner}`, format.scalar(item));
      }
    }
  });
  // What names a row comes first, then how it stands, and then when it is next due.
  /** @param {string} path */
  const rank = (path) => (path.startsWith('["key"') ? 0 : path === '["phase"]' ? 1 : path === '["timer"]' ? 2 : 3);
  const all = [...columns].sort(([a], [b]) => rank(a) - rank(b)).map(([, column]) => column);
  const lines = rows.map((_, at) => all.map((column) => column.cells[at]));
  return html("div", "scroll", table(all.map((column) => column.heading), lines));
}

/** Rules of the form `if A and B then C`, as the tree that their shared conditions make. @param {string[]} rules */
function ruleTree(rules) {
  /** @param {string[][]} paths @returns {HTMLElement} */
  const branches = (paths) => {
    const list = html("ul", "tree");
    for (const first of new Set(paths.map((path) => path[0]))) {
      const own = paths.filter((path) => path[0] === first);
      const isLeaf = own.length === 1;
      const condition = isLeaf ? own[0].slice(0, -1).join(" and ") : first;
      const below = own.map((path) => path.slice(1)).filter((path) => path.length);
      const rest = isLeaf ? html("span", "outcome", `→ ${own[0].at(-1)}`) : branches(below);
      list.append(html("li", "", html("code", "", condition === "true" ? "always" : condition), " ", rest));
    }
    return list;
  };
  return branches(rules.map((rule) => [...rule.replace(/^if /, "").matchAll(CLAUSES)].map((match) => match[1])));
}

/** A record that folds. @param {Entries} record @param {string} parent @param {number} index */
function branch(record, parent, index) {
  const title = TITLES.find((key) => key in record && isFlat(record[key]));
  const stands = STATUSES.find((key) => typeof record[key] === "string");
  const name = title && !isEmpty(record[title]) ? inline(record[title]) : title === "key" ? "all tuples" : `${index + 1}`;
  const step = typeof record[STEP] === "string" ? html("span", "faint", `${record[STEP]}: `) : "";
  const path = `${parent}/${JSON.stringify(record.key ?? record.id ?? index)}`;
  const rest = Object.entries(record).filter(([key]) => key !== title && key !== stands && !(step && key === STEP));
  const summary = html("summary", "", step, html("b", "", name), stands ? status(String(record[stands])) : "");
  const element = html("details", "", summary, ...entries(Object.fromEntries(rest), path));
  element.open = opened.get(path) ?? index < (title ? UNFOLDED.named : UNFOLDED.nameless);
  element.dataset.path = path;
  return element;
}

/** @param {unknown} value @param {string} path @param {boolean} inTree @returns {Child[]} */
function any(value, path, inTree) {
  if (isRecord(value)) return inTree && hasStatus(value) ? [branch(value, path, 0)] : entries(value, path);
  if (!Array.isArray(value)) return [format.scalar(value)];
  if (value.every((item) => typeof item === "string") && /^if .+ then /.test(value[0])) return [ruleTree(value)];
  const rows = value.filter(isRecord);
  const isTable = rows.length > 0 && rows.every((row) => Object.values(row).every(isFlat) && !(inTree && hasStatus(row)));
  /** @param {unknown} item @param {number} at */
  const one = (item, at) => (isRecord(item) ? branch(item, path, at) : html("div", "", ...any(item, `${path}/${at}`, true)));
  return isTable ? [tabulate(rows), ...value.filter((item) => !isRecord(item)).map(one)] : value.map(one);
}

/** @param {Entries} record */
const hasStatus = (record) => STATUSES.some((key) => typeof record[key] === "string");

/** Plain values share a line, and the others follow under their names. @param {Entries} record @param {string} path */
function entries(record, path) {
  const all = Object.entries(record).filter(([, value]) => !isEmpty(value));
  const plain = all.filter(([, value]) => isPlain(value));
  const others = all.filter(([, value]) => !isPlain(value)).map(([key, value]) =>
    isFlat(value) && !/^if /.test(String(value))
      ? html("div", "entry", html("h4", "", label(key)), inline(value))
      : html("div", "", html("h4", "", label(key)), html("div", "nested", ...any(value, `${path}/${key}`, true))),
  );
  return plain.length ? [html("div", "", inline(Object.fromEntries(plain))), ...others] : others;
}

/** Says which keys are listed, and how the others stand. @param {Entries} inspected @param {boolean} isSearch */
export function note({ state, keys, "other keys": absent, "more keys": isCut }, isSearch) {
  if (!Array.isArray(state)) return "";
  const count = `${format.exact(state.length)} of ${format.exact(Number(keys))} keys`;
  if (isCut) return `These are ${count}. ${isSearch ? "Type more to narrow the search." : "Search to find any other."}`;
  const found = !isSearch ? "" : state.length ? `Found ${count}. ` : "No key that has state matches. ";
  return absent ? `${found}${keys ? "A key without state" : "Every key"}: ${absent}.` : found;
}

/** What `inspect` gave, less what is shown elsewhere. @param {Entries} inspected @param {string} operator */
export function render(inspected, operator) {
  const known = ["clock", "ended", "keys", "bytes", "state", "other keys", "more keys"];
  const own = Object.fromEntries(Object.entries(inspected).filter(([key, part]) => !known.includes(key) && !isChart(part)));
  const { state } = inspected;
  const rows = Array.isArray(state) ? state.filter((row) => !isEmpty(row)) : state;
  return [
    ...Object.values(inspected).filter(isChart).map(draw),
    ...entries(own, operator),
    ...(rows && Object.keys(own).length ? entries({ state: rows }, operator) : rows ? any(rows, operator, false) : []),
  ];
}

/** Says how soon each time within the next day comes. @param {Element} element @param {number} now */
export function countDown(element, now) {
  for (const time of element.querySelectorAll("time")) {
    const left = Date.parse(time.dateTime) - now;
    if (left > 0 && left < 86_400_000) time.dataset.left = `in ${format.duration(left)}`;
    else delete time.dataset.left;
  }
}
