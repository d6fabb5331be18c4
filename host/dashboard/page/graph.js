// The network: a card for each operator, where the server's layout puts it.

/** @import { Counters, Layout, Network, Operator, Part, Route, Size, Stats } from "./api.js" */
import { countersOf } from "./api.js";
import { byId, fill, html, setText, svg } from "./dom.js";
import * as format from "./format.js";
import * as rates from "./rates.js";

/** A part that would have to shrink further scrolls instead. */
const LEAST_SCALE = 0.85;
const SPARK = { width: 44, height: 14, samples: 23 };

const graph = byId("graph");
/** @type {ReturnType<typeof card>[]} */
let cards = [];
/** @type {{element: SVGElement, from: Operator, to: Operator}[]} */
let links = [];
/** @type {{element: HTMLElement, width: number}[]} */
let parts = [];
/** @type {{network?: Network, layout?: Layout, stats?: Stats, chosen: string | null}} */
const shown = { chosen: null };
/** @type {(name: string) => void} */
let choose;

/** @param {Operator} operator @returns {rates.Counter} */
export const mainCounter = (operator) => (operator.role === "sink" ? "received" : "emitted");

/** @param {Operator} operator */
function card(operator) {
  const [rate, badges, spark] = [html("span", "rate"), html("span", "badges"), svg("polyline", {})];
  const element = html(
    "button",
    `node ${operator.role}`,
    html("span", "line", html("b", "name", operator.name), html("span", "kind", operator.kind)),
    html("span", "gist", operator.gist),
    html("span", "line", rate, badges, svg("svg", { class: "spark", width: SPARK.width, height: SPARK.height }, spark)),
  );
  element.title = `${operator.name} = ${operator.kind}(${operator.gist})`;
  element.addEventListener("click", () => choose(operator.name));
  return { operator, element, rate, badges, spark };
}

/** @param {Network} network @param {Route} route */
function link(network, { link, path, x, y }) {
  const [from, to] = [network.nodes[link.from], network.nodes[link.to]];
  const element = svg(
    "g",
    { class: "link" },
    svg("path", { class: "wire", d: path }),
    svg("path", { class: "pulse", d: path }),
    svg("path", { class: "arrow", d: `M${x} ${y}l-4 -7h8z` }),
    from.outputs > 1 ? svg("text", { x: x + 8, y: y - 5 }, String(link.output + 1)) : "",
  );
  return { element, from, to };
}

/** @param {Network} network @param {Size} card @param {Part} part */
function drawPart(network, { width, height }, { size, places, routes }) {
  const wires = svg("svg", { class: "wires", "aria-hidden": "true", ...size });
  const element = html("div", "part", wires);
  for (const route of routes) {
    const made = link(network, route);
    wires.append(made.element);
    links.push(made);
  }
  for (const { node, x, y } of places) {
    const made = card(network.nodes[node]);
    Object.assign(made.element.style, { left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px` });
    element.append(made.element);
    cards.push(made);
  }
  return { element, width: size.width };
}

/** Takes the narrow cards if the wide ones would have to shrink too far. */
function fit() {
  if (!shown.network) return;
  const { network } = shown;
  const room = graph.clientWidth - 2 * parseFloat(getComputedStyle(graph).paddingLeft) - 1;
  const [wide, narrow] = network.layouts;
  const layout = wide.parts.every(({ size }) => size.width * LEAST_SCALE <= room) ? wide : narrow;
  if (layout !== shown.layout) {
    [shown.layout, cards, links] = [layout, [], []];
    parts = layout.parts.map((part) => drawPart(network, layout.card, part));
    const hint = parts.length ? "Choose an operator to see its tuples and its state." : "The network has no operators.";
    graph.classList.toggle("narrow", layout === narrow);
    graph.replaceChildren(...parts.map((part) => part.element), html("p", "hint", hint));
    if (shown.stats) update(shown.stats);
    mark(shown.chosen);
  }
  for (const { element, width } of parts) element.style.zoom = String(Math.max(LEAST_SCALE, Math.min(1, room / width)));
}
new ResizeObserver(() => requestAnimationFrame(fit)).observe(graph, { box: "border-box" });

/** @param {Network} network */
export function draw(network) {
  shown.network = network;
  fit();
}

/** @param {(name: string) => void} listener */
export function onChoice(listener) {
  choose = listener;
}

/** The most urgent come first, since few fit. @param {Counters | undefined} counters @returns {string[][]} */
function badgesOf(counters) {
  if (!counters) return [["warn", "not started"]];
  if (counters.failed) return [["bad", "failed"]];
  const { waiting, keys, timers, counts } = counters;
  return [
    counts.rejected ? ["bad", format.counted(counts.rejected, "reject")] : [],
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

/** @param {Stats} stats */
export function update(stats) {
  shown.stats = stats;
  for (const { operator, element, rate, badges, spark } of cards) {
    const counters = countersOf(stats, operator.name);
    const now = rates.current(operator.name, mainCounter(operator));
    const pills = badgesOf(counters);
    element.classList.toggle("failed", counters?.failed ?? false);
    rate.classList.toggle("faint", !now);
    setText(rate, format.rate(now));
    fill(badges, pills, () => pills.map(([tone, text]) => html("span", `pill ${tone}`, text)));
    spark.setAttribute("points", sparkline(rates.history(operator.name, mainCounter(operator))));
  }
  for (const { element, from, to } of links) {
    const flows = rates.current(from.name, "emitted") && rates.current(to.name, "received");
    element.classList.toggle("flowing", Boolean(flows));
  }
}

/** @param {string | null} name */
export function mark(name) {
  shown.chosen = name;
  for (const { operator, element } of cards) {
    element.setAttribute("aria-pressed", String(operator.name === name));
    if (operator.name === name) element.scrollIntoView({ block: "nearest", inline: "nearest" });
  }
  for (const { element, from, to } of links) element.classList.toggle("chosen", from.name === name || to.name === name);
}

/** @param {string} name */
export const focus = (name) => cards.find(({ operator }) => operator.name === name)?.element.focus();
