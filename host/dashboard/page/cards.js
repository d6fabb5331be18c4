// The card of an operator, or of a folded group.

/** @import { Counters, Stats } from "./api.js" */
/** @import { Item } from "./folds.js" */
import { countersOf } from "./api.js";
import { fill, html, setText, svg } from "./dom.js";
import * as format from "./format.js";
import * as rates from "./rates.js";

/** The height of a card, and of each line that names the ends of links which are not drawn. */
const HEIGHT = { card: 76, ends: 17 };
/** What a card's first line needs besides its name and its kind. */
const PADDING = 34;
const SPARK = { width: 44, height: 14, samples: 23 };
/** More ends than this are counted. */
const NAMED_ENDS = 2;

const ruler = document.createElement("canvas").getContext("2d");
const FONT = getComputedStyle(document.body).fontFamily;

/** @param {string} text @param {number} size */
function widthOf(text, size) {
  if (!ruler) return text.length * size;
  ruler.font = `600 ${size}px ${FONT}`;
  // The page's digits are all as wide as a zero.
  return ruler.measureText(text.replace(/\d/g, "0")).width * 1.03;
}

/** @param {Item} item */
const kindText = ({ kind, isGroup }) => (isGroup ? `${kind} ▸` : kind);

/** A card grows to hold its whole name. @param {Item} item @param {number} least @param {number} most */
export function sizeOf(item, least, most) {
  const needed = widthOf(item.name, 13) + widthOf(kindText(item), 11) + PADDING;
  const lines = [item.producers, item.consumers].filter((ends) => ends.size).length;
  return { width: Math.min(most, Math.max(least, Math.ceil(needed))), height: HEIGHT.card + lines * HEIGHT.ends };
}

/** @param {string} word @param {Set<string>} names */
function ends(word, names) {
  if (!names.size) return "";
  const listed = [...names].join(", ");
  const element = html("span", "ends", `${word} `, html("b", "", names.size > NAMED_ENDS ? `${names.size} operators` : listed));
  return Object.assign(element, { title: listed });
}

/** What is wrong comes first, since few fit. @param {(Counters | undefined)[]} members @returns {string[][]} Tones and texts. */
function badgesOf(members) {
  const started = members.filter((counters) => counters !== undefined);
  if (!started.length) return [["warn", "not started"]];
  if (started.some((counters) => counters.failed)) return [["bad", "failed"]];
  /** @param {(counters: Counters) => number} read */
  const sum = (read) => started.reduce((total, counters) => total + read(counters), 0);
  const [rejects, waiting] = [sum((it) => it.counts.rejected ?? 0), sum((it) => it.waiting)];
  const [keys, timers] = [sum((it) => it.keys), sum((it) => it.timers)];
  const down = started.filter((it) => it.outage);
  // Sinks can share a backlog, so backlogs are not added up.
  const backlog = down.length === 1 ? down[0].backlog : 0;
  return [
    down.length ? ["bad", backlog ? `down · ${format.short(backlog)} waiting` : "peer down"] : [],
    rejects ? ["bad", format.counted(rejects, "reject")] : [],
    waiting ? ["warn", `${format.short(waiting)} queued`] : [],
    keys ? ["", format.counted(keys, "key")] : [],
    timers ? ["", format.counted(timers, "timer")] : [],
  ].filter((badge) => badge.length);
}

/** @param {number[]} history */
function sparkline(history) {
  const recent = history.slice(-SPARK.samples);
  const [most, step] = [Math.max(...recent), SPARK.width / (SPARK.samples - 1)];
  /** @param {number} rate @param {number} at */
  const point = (rate, at) =>
    `${SPARK.width - (recent.length - 1 - at) * step},${SPARK.height - 1 - (rate / most) * (SPARK.height - 2)}`;
  return most > 0 ? recent.map(point).join(" ") : "";
}

/** @param {Item} item */
export function card(item) {
  /** A definition's rate is that of the operator which it returns. A package has none. */
  const main = item.members.find(({ name }) => name === item.name);
  const usualGist = item.isGroup ? `${item.members.length} operators` : item.members[0].gist;
  const [gist, rate, badges, spark] = [html("span", "gist"), html("span", "rate"), html("span", "badges"), svg("polyline", {})];
  const element = html(
    "button",
    `node ${item.isGroup ? "folded" : item.members[0].role}`,
    ends("from", item.producers),
    html("span", "line", html("b", "name", item.name), html("span", "kind", kindText(item))),
    gist,
    html("span", "line", rate, badges, svg("svg", { class: "spark", width: SPARK.width, height: SPARK.height }, spark)),
    ends("to", item.consumers),
  );
  if (item.isGroup) element.ariaExpanded = "false";
  element.title = item.isGroup ? `Unfold ${item.name}` : `${item.name} = ${item.kind}(${usualGist})`;

  /** @param {Stats} stats */
  function update(stats) {
    const members = item.members.map(({ name }) => countersOf(stats, name));
    const outage = members.find((counters) => counters?.outage)?.outage;
    const pills = badgesOf(members);
    element.classList.toggle("failed", members.some((counters) => counters?.failed || counters?.outage));
    setText(gist, outage?.text ?? usualGist);
    fill(badges, pills, () => pills.map(([tone, text]) => html("span", `pill ${tone}`, text)));
    if (!main) return;
    const now = rates.current(main.name, rates.mainCounter(main));
    rate.classList.toggle("faint", !now);
    setText(rate, format.rate(now));
    spark.setAttribute("points", sparkline(rates.history(main.name, rates.mainCounter(main))));
  }
  return { item, element, update };
}
