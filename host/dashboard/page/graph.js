// The picture of the network: its cards, links and frames, and their zoom.

/** @import { Network, Operator, Stats } from "./api.js" */
/** @import { Frame, Item, Link } from "./folds.js" */
/** @import { Part, Point } from "./layout.js" */
import { card, sizeOf } from "./cards.js";
import { addressOf, byId, html, setText, svg } from "./dom.js";
import { fold, groupsOf, prefixes } from "./folds.js";
import { GAP, arrange } from "./layout.js";
import * as rates from "./rates.js";

const CARD_WIDTH = 204;
/** What a frame's border and padding take of the width. */
const FRAME = 18;
const ZOOMS = [0.1, 0.15, 0.2, 0.25, 0.33, 0.4, 0.5, 0.67, 0.8, 1, 1.25, 1.5, 2];
/** At this zoom and below, cards show only their names. */
const FAR = 0.5;
/** With more links than this the dots stand still, since moving them would keep a phone busy. */
const ANIMATED_LINKS = 60;
/** A part with this many ends that are not drawn gets a row above or below the others. */
const HUB = 3;

const graph = byId("graph");
const sheet = byId("sheet");
/** @type {Set<string>} */
const unfolded = new Set();
/** @type {ReturnType<typeof card>[]} */
let cards = [];
/** @type {(Link & {element: SVGElement})[]} */
let links = [];
/** The button that folds each frame. @type {Map<string, HTMLElement>} */
let headings = new Map();
/** @type {{network?: Network, stats?: Stats, chosen?: string, found?: Set<Operator>, room: number, zoom: number}} */
const shown = { room: 0, zoom: 1 };

/** Smooths dagre's route, and has it leave and arrive upright. @param {Point[]} points */
function curve([start, ...rest]) {
  const steps = rest.map(({ x, y }, at) => {
    const before = at ? rest[at - 1] : start;
    const middle = (before.y + y) / 2;
    return `C${before.x} ${middle} ${x} ${middle} ${x} ${y}`;
  });
  return `M${start.x} ${start.y}${steps.join("")}`;
}

/** @param {Part} part @param {Link} link @param {Point[]} route */
function drawLink({ items, boxes }, link, route) {
  const [from, to] = [boxes[items.indexOf(link.from)], boxes[items.indexOf(link.to)]];
  // Two folded groups can feed each other, and then one link leads up.
  const down = from.y < to.y ? 1 : -1;
  /** A point on a card's edge, on the side where the route passes. @param {typeof from} box @param {Point} near @param {boolean} isTop */
  const port = (box, near, isTop) => {
    const middle = box.x + box.width / 2;
    return { x: middle + Math.max(-box.width / 3, Math.min(box.width / 3, (near.x - middle) / 5)), y: isTop ? box.y : box.y + box.height };
  };
  const between = route.length > 3 ? route.slice(1, -1) : [];
  const start = port(from, between.at(0) ?? { x: to.x + to.width / 2, y: 0 }, down < 0);
  const end = port(to, between.at(-1) ?? { x: from.x + from.width / 2, y: 0 }, down > 0);
  const path = curve([start, ...between, { x: end.x, y: end.y - 7 * down }]);
  const element = svg(
    "g",
    { class: "link" },
    svg("path", { class: "wire", d: path }),
    svg("path", { class: "pulse", d: path }),
    svg("path", { class: "arrow", d: `M${end.x} ${end.y}l-4 ${-7 * down}h8z` }),
    link.label ? svg("text", { x: end.x + 8, y: end.y - 4 }, link.label) : "",
  );
  links.push({ ...link, element });
  return element;
}

/** @param {Part} part */
function drawPart(part) {
  const wires = part.links.map((link, at) => drawLink(part, link, part.routes[at]));
  const element = html("div", "part", svg("svg", { class: "wires", "aria-hidden": "true", width: part.width, height: part.height }, ...wires));
  const placed = part.items.map((item, at) => ({ item, ...part.boxes[at] }));
  // The keyboard goes through the cards in this order.
  placed.sort((a, b) => a.y + a.height / 2 - (b.y + b.height / 2) || a.x - b.x);
  for (const { item, x, y, width, height } of placed) {
    const made = card(item);
    Object.assign(made.element.style, { left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px` });
    made.element.addEventListener("click", () => (item.isGroup ? toggle(item.name) : (location.hash = addressOf(item.name))));
    element.append(made.element);
    cards.push(made);
  }
  return element;
}

/** What feeds many others comes first, and what gathers from many comes last. @param {Part} part */
function tierOf({ items }) {
  if (items.some((item) => item.consumers.size >= HUB)) return 0;
  return items.some((item) => item.producers.size >= HUB) ? 2 : 1;
}

/** @param {Frame} frame @param {number} room @returns {HTMLElement[]} */
function drawFrame(frame, room) {
  const least = Math.min(CARD_WIDTH, Math.floor((room - GAP) / 2));
  const parts = arrange(frame, room, (item) => sizeOf(item, least, room));
  const blocks = parts.map((part) => ({ tier: tierOf(part), order: part.items[0].order, element: drawPart(part) }));
  for (const inner of frame.frames) {
    const heading = html("button", "", "▾ ", html("b", "", inner.name), " ", html("span", "kind", inner.kind));
    heading.ariaExpanded = "true";
    heading.addEventListener("click", () => toggle(inner.name));
    headings.set(inner.name, heading);
    blocks.push({ tier: 1, order: inner.order, element: html("div", "frame", heading, ...drawFrame(inner, room - FRAME)) });
  }
  blocks.sort((a, b) => a.order - b.order);
  const tiers = [0, 1, 2].map((tier) => blocks.filter((block) => block.tier === tier).map((block) => block.element));
  return tiers.filter((tier) => tier.length).map((tier) => html("div", "tier", ...tier));
}

const room = () => graph.clientWidth - 2 * parseFloat(getComputedStyle(graph).paddingLeft) - 1;

function redraw() {
  if (!shown.network || graph.hidden) return;
  const focused = cards.find(({ element }) => element === document.activeElement);
  [cards, links, headings, shown.room] = [[], [], new Map(), room()];
  const tiers = drawFrame(fold(shown.network, unfolded), shown.room);
  sheet.replaceChildren(...tiers, html("p", "hint"));
  sheet.classList.toggle("crowded", links.length > ANIMATED_LINKS);
  sheet.classList.toggle("narrow", shown.room < 2 * CARD_WIDTH);
  byId("fold-all").hidden = !groupsOf(shown.network).size;
  setText(byId("fold-all"), unfolded.size ? "Fold all" : "Unfold all");
  if (shown.stats) update(shown.stats);
  showSearch();
  showChoice();
  if (focused) focus(focused.item.name);
}

/** @param {string} group */
function toggle(group) {
  if (!unfolded.delete(group)) unfolded.add(group);
  redraw();
  (headings.get(group) ?? cards.find(({ item }) => item.name === group)?.element)?.focus();
}

/** @param {Item} item @param {string | undefined} name */
const holds = (item, name) => item.members.some((member) => member.name === name);

/** @param {string | undefined} name */
const cardOf = (name) => cards.find(({ item }) => item.name === name || holds(item, name))?.element;

function showChoice() {
  const { nodes = [], links: all = [] } = shown.network ?? {};
  const ends = all.map((link) => [nodes[link.from], nodes[link.to]]);
  const near = new Set(ends.filter((pair) => pair.some(({ name }) => name === shown.chosen)).flat());
  for (const { item, element } of cards) {
    if (!item.isGroup) element.ariaPressed = String(item.name === shown.chosen);
    element.classList.toggle("near", !holds(item, shown.chosen) && item.members.some((member) => near.has(member)));
  }
  for (const { element, from, to } of links) element.classList.toggle("chosen", holds(from, shown.chosen) || holds(to, shown.chosen));
}

/** Only the parts in which something is found stay, and that of the chosen operator. */
function showSearch() {
  const { found } = shown;
  /** @param {Operator} operator */
  const isShown = (operator) => !found || found.has(operator) || operator.name === shown.chosen;
  for (const { item, element } of cards) element.classList.toggle("missed", !item.members.some(isShown));
  for (const block of sheet.querySelectorAll(".part, .frame, .tier")) {
    block.toggleAttribute("hidden", !block.querySelector(".node:not(.missed)"));
  }
  const hint = !cards.length ? "The network has no operators." : found?.size === 0 ? "No operator matches." : "";
  if (sheet.lastElementChild) setText(sheet.lastElementChild, hint);
}

/** Parts wrap anew at each zoom, so it keeps the share that is scrolled. @param {number} zoom */
function setZoom(zoom) {
  const middle = (graph.scrollTop + graph.clientHeight / 2) / graph.scrollHeight;
  const isAtTop = graph.scrollTop === 0;
  shown.zoom = zoom;
  sheet.style.zoom = String(zoom);
  sheet.classList.toggle("far", zoom <= FAR);
  if (!isAtTop) graph.scrollTop = middle * graph.scrollHeight - graph.clientHeight / 2;
  setText(byId("zoom-fit"), zoom === 1 ? "Fit" : "1:1");
}

/** @param {number} steps */
const zoomBy = (steps) => setZoom(ZOOMS[ZOOMS.indexOf(shown.zoom) + steps] ?? shown.zoom);

byId("zoom-in").addEventListener("click", () => zoomBy(1));
byId("zoom-out").addEventListener("click", () => zoomBy(-1));
byId("zoom-fit").addEventListener("click", () => {
  if (shown.zoom !== 1) return setZoom(1);
  while (shown.zoom > ZOOMS[0] && graph.scrollHeight > graph.clientHeight) zoomBy(-1);
});
byId("fold-all").addEventListener("click", () => {
  if (unfolded.size) unfolded.clear();
  else if (shown.network) for (const group of groupsOf(shown.network).keys()) unfolded.add(group);
  redraw();
});
new ResizeObserver(() =>
  requestAnimationFrame(() => {
    if (graph.hidden || room() === shown.room) return;
    redraw();
    (cards.find(({ element }) => element === document.activeElement)?.element ?? cardOf(shown.chosen))?.scrollIntoView({ block: "nearest" });
  }),
).observe(graph);

/** @param {Network} network */
export function draw(network) {
  shown.network = network;
  shown.room = 0;
  redraw();
}

/** @param {Stats} stats */
export function update(stats) {
  shown.stats = stats;
  for (const card of cards) card.update(stats);
  /** @param {Item} item @param {rates.Counter} counter */
  const isBusy = (item, counter) => item.members.some(({ name }) => rates.current(name, counter));
  for (const { element, from, to } of links) element.classList.toggle("flowing", isBusy(from, "emitted") && isBusy(to, "received"));
}

/** @param {Set<Operator> | undefined} found What a search has found, if there is one. */
export function narrow(found) {
  shown.found = found;
  showSearch();
}

/** Marks the chosen operator, and unfolds the groups that hold it. @param {string | undefined} name */
export function mark(name) {
  shown.chosen = name;
  const groups = shown.network ? groupsOf(shown.network) : new Map();
  const hiding = prefixes(name ?? "").filter((prefix) => groups.has(prefix) && !unfolded.has(prefix));
  for (const group of hiding) unfolded.add(group);
  if (hiding.length) shown.room = 0;
  if (room() !== shown.room) redraw();
  showSearch();
  showChoice();
  cardOf(name)?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

/** @param {string} name */
export const focus = (name) => cardOf(name)?.focus();
