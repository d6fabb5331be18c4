// States and the transitions between them. Each state heads a column, and each transition is an arrow in a row of its own,
// in the order in which they are tried. So no two labels can meet.

import { html, svg } from "./dom.js";
import * as format from "./format.js";

/** @typedef {{name: string, keys: number}} State */
/** @typedef {{from: string[] | "*", to: string, when: string}} Transition */
/** @typedef {{states: State[], transitions: Transition[]}} Chart */

const BOX = { height: 42, leastWidth: 76, gap: 16 };
const ROW = 32;
const MARGIN = 8;
/** The width of a character of the labels' font. */
const CHARACTER = 6.7;
const LONGEST = { name: 20, label: 60 };

/** @param {unknown} value @returns {value is Chart} */
export function isChart(value) {
  const { states, transitions } = Object(value);
  return Array.isArray(states) && Array.isArray(transitions) && states.length > 0;
}

/** @param {string} text @param {number} longest */
function shorten(text, longest) {
  const characters = [...text.replace(/\s+/g, " ")];
  return characters.length > longest ? `${characters.slice(0, longest - 1).join("")}…` : characters.join("");
}

/** @param {State} state @param {number} x Its middle. @param {number} width @param {number} bottom */
function column({ name, keys }, x, width, bottom) {
  return svg(
    "g",
    { class: keys ? "state taken" : "state" },
    svg("title", {}, name),
    svg("line", { x1: x, x2: x, y1: MARGIN + BOX.height, y2: bottom }),
    svg("rect", { x: x - width / 2, y: MARGIN, width, height: BOX.height, rx: 9 }),
    svg("text", { class: "title", x, y: MARGIN + 18 }, shorten(name, LONGEST.name)),
    svg("text", { x, y: MARGIN + 33 }, format.counted(keys, "key")),
  );
}

/** @param {number[]} starts @param {number} end @param {number} y @param {string} when */
function arrow(starts, end, y, when) {
  const left = Math.min(...starts, end);
  const right = Math.max(...starts, end);
  /** @param {number} side */
  const head = (side, level = y) => svg("path", { class: "arrow", d: `M${end},${level}l${8 * side},-4v8z` });
  const loop = starts.includes(end) ? [svg("path", { class: "wire", d: `M${end},${y}h16a4,4 0 0 1 0,8h-10` }), head(1, y + 8)] : [];
  const label = shorten(when, LONGEST.label);
  const element = svg(
    "g",
    { class: "transition" },
    svg("title", {}, when),
    svg("path", { class: "wire", d: `M${left},${y}H${right}` }),
    ...starts.map((x) => svg("circle", { cx: x, cy: y, r: 3 })),
    ...(left < end ? [head(-1)] : []),
    ...(right > end ? [head(1)] : []),
    ...loop,
    svg("text", { x: left + 10, y: y - 6 }, label),
  );
  return { element, right: left + 10 + label.length * CHARACTER };
}

/** The server ends a list that it has cut with a note, which is shown below. @param {Chart} chart */
export function draw(chart) {
  const states = chart.states.filter((state) => typeof state === "object");
  const transitions = chart.transitions.filter((transition) => typeof transition === "object");
  const notes = [...chart.states, ...chart.transitions].filter((item) => typeof item === "string");
  const longest = Math.max(...states.map(({ name }) => shorten(name, LONGEST.name).length));
  const width = Math.max(BOX.leastWidth, longest * CHARACTER + 20);
  const middles = new Map(states.map(({ name }, at) => [name, MARGIN + width / 2 + at * (width + BOX.gap)]));
  /** @param {string} name */
  const middle = (name) => middles.get(name) ?? MARGIN;
  const arrows = transitions.map(({ from, to, when }, at) => {
    const starts = from === "*" ? [...middles.keys()].filter((name) => name !== to) : from;
    return arrow(starts.map(middle), middle(to), MARGIN + BOX.height + (at + 1) * ROW, when);
  });
  const bottom = MARGIN + BOX.height + (arrows.length + 0.5) * ROW;
  const right = Math.max(MARGIN + states.length * (width + BOX.gap) - BOX.gap, ...arrows.map((it) => it.right));
  const picture = svg(
    "svg",
    { width: right + MARGIN, height: bottom + MARGIN },
    ...states.map((state) => column(state, middle(state.name), width, bottom)),
    ...arrows.map((it) => it.element),
  );
  return html("div", "chart", picture, ...notes.map((note) => html("p", "faint", String(note))));
}
