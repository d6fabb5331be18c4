// The top of the page: how the network stands, its totals, and what is wrong.

/** @import { Counters, Network, Stats } from "./api.js" */
import { byId, fill, html, linkTo, setFigures, setText } from "./dom.js";
import * as format from "./format.js";
import * as rates from "./rates.js";

/** More operators than this in one outage are counted. */
const NAMED = 3;

/** @param {string} word @param {string} tone */
function setHealth(word, tone) {
  setText(byId("health"), word);
  byId("health").className = `pill ${tone}`;
}

/** Those that share a peer have the same cause, and share a line. @param {Stats} stats */
function outages({ operators }) {
  /** @type {Map<string, {cause: string, since: number, affected: {name: string, backlog: number}[]}>} */
  const byCause = new Map();
  for (const [name, { outage, backlog }] of Object.entries(operators)) {
    if (!outage) continue;
    const entry = byCause.get(outage.text) ?? { cause: outage.text, since: outage.at, affected: [] };
    entry.affected.push({ name, backlog });
    byCause.set(outage.text, entry);
  }
  return [...byCause.values()];
}

/** @param {ReturnType<typeof outages>[number]} outage */
function outageLine({ cause, since, affected }) {
  const worst = affected.toSorted((a, b) => b.backlog - a.backlog).slice(0, NAMED);
  const named = worst.flatMap(({ name, backlog }, at) => [at ? ", " : "", linkTo(name), backlog ? ` (${format.exact(backlog)} waiting)` : ""]);
  const others = affected.length > NAMED ? ` and ${affected.length - NAMED} more` : "";
  return html("li", "bad", "The peer of ", ...named, `${others} has been down since ${format.time(since)}: ${cause}`);
}

/** @param {string[]} errors */
const refusalLine = (errors) =>
  html("li", "warn", "The last edit was refused, so the network runs as it was before.", ...errors.map((it) => html("code", "", it)));

/** @param {Network} network @param {Stats} stats */
function showTotals({ nodes }, stats) {
  /** @param {string} role */
  const flow = (role) => {
    const each = nodes.filter((node) => node.role === role).map((it) => rates.current(it.name, rates.mainCounter(it)));
    const known = each.filter((rate) => rate !== undefined);
    return format.rate(known.length ? known.reduce((sum, rate) => sum + rate) : undefined);
  };
  /** @param {(counters: Counters) => number} read */
  const sum = (read) => Object.values(stats.operators).reduce((total, counters) => total + read(counters), 0);
  const rejects = sum((counters) => counters.counts.rejected ?? 0);
  setFigures(byId("totals"), [
    ["in", flow("source")],
    ["out", flow("sink")],
    ["queued", format.short(sum((counters) => counters.waiting))],
    ["rejects", format.short(rejects), rejects ? "bad" : ""],
    ["memory", stats.memory === null ? "–" : format.bytes(stats.memory)],
    ["up", format.duration(stats.now - stats.started)],
  ]);
}

/** @param {Network} network @param {Stats} stats */
export function show(network, stats) {
  const { troubles, refusal } = stats;
  const down = outages(stats);
  if (troubles.length || down.length) setHealth("degraded", "bad");
  else if (refusal) setHealth("edit refused", "warn");
  else setHealth("healthy", "good");
  fill(byId("troubles"), [refusal, down, troubles], () => [
    ...(refusal ? [refusalLine(refusal)] : []),
    ...down.map(outageLine),
    ...troubles.map((trouble) => html("li", "bad", trouble)),
  ]);
  showTotals(network, stats);
}

/** For when dsm gives no data. @param {string} word @param {string} [cause] */
export function showUnknown(word, cause) {
  setHealth(word, cause ? "warn" : "");
  fill(byId("troubles"), cause ?? "", () => (cause ? [html("li", "warn", cause)] : []));
}
