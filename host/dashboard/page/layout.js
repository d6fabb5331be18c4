// Splits a frame into parts that fit the screen, and has dagre lay each out.
//
// A hundred rules on one source would make one very wide row. So a part that is too wide loses the links of its widest fans,
// until the pieces fit. The style sheet then wraps the parts like words.

/** @import { Item, Link } from "./folds.js" */
import { cut } from "./folds.js";

/**
 * @typedef {{x: number, y: number}} Point
 * @typedef {{width: number, height: number}} Size
 * @typedef {{items: Item[], links: Link[]}} Piece
 * @typedef {Size & {boxes: (Point & Size)[], routes: Point[][]}} Geometry A box for each item, and a route for each link.
 * @typedef {Piece & Geometry} Part
 */

export const GAP = 16;
const ROW_GAP = 36;
/** The most links that are drawn into or out of a card. */
const WIDEST_FAN = 6;
/** A larger piece is split without a try. The time for a layout grows much faster than its items. */
const MOST_ITEMS = 60;

/** @param {Piece} piece @returns {Piece[]} */
function connected({ items, links }) {
  const pieceOf = new Map(items.map((item) => [item, /** @type {Piece} */ ({ items: [item], links: [] })]));
  for (const link of links) {
    const [kept, other] = [pieceOf.get(link.from), pieceOf.get(link.to)];
    if (!kept || !other) continue;
    kept.links.push(link);
    if (kept === other) continue;
    kept.items.push(...other.items);
    kept.links.push(...other.links);
    for (const item of other.items) pieceOf.set(item, kept);
  }
  return [...new Set(pieceOf.values())].map((piece) => ({ ...piece, items: piece.items.sort((a, b) => a.order - b.order) }));
}

/** The links out of each item and those into it, the widest fan first. @param {Link[]} links */
function fans(links) {
  const byEnd = /** @type {const} */ (["from", "to"]).flatMap((end) => {
    /** @type {Map<Item, Link[]>} */
    const fans = new Map();
    for (const link of links) fans.set(link[end], [...(fans.get(link[end]) ?? []), link]);
    return [...fans.values()].sort((a, b) => a[0][end].order - b[0][end].order);
  });
  return byEnd.sort((a, b) => b.length - a.length);
}

/** @param {Size[]} sizes @param {number[][]} edges Each with the indexes of its ends. @returns {Geometry} */
function measure(sizes, edges) {
  const graph = new dagre.graphlib.Graph({ multigraph: true });
  graph.setGraph({ nodesep: GAP, edgesep: GAP, ranksep: ROW_GAP });
  sizes.forEach((size, at) => graph.setNode(`n${at}`, { ...size }));
  edges.forEach(([from, to], at) => graph.setEdge(`n${from}`, `n${to}`, {}, `e${at}`));
  dagre.layout(graph);
  const boxes = sizes.map((size, at) => {
    const { x, y } = graph.node(`n${at}`);
    return { ...size, x: x - size.width / 2, y: y - size.height / 2 };
  });
  const routes = edges.map(([from, to], at) => graph.edge(`n${from}`, `n${to}`, `e${at}`).points);
  return { width: graph.graph().width, height: graph.graph().height, boxes, routes };
}

/** @param {Piece} frame @param {number} room The widest that a part may be. @param {(item: Item) => Size} sizeOf */
export function arrange(frame, room, sizeOf) {
  /** Many rules have the same shape. @type {Map<string, Geometry>} */
  const known = new Map();
  /** @param {Piece} piece */
  const geometryOf = ({ items, links }) => {
    const [sizes, edges] = [items.map(sizeOf), links.map((link) => [items.indexOf(link.from), items.indexOf(link.to)])];
    const shape = JSON.stringify([sizes, edges]);
    const geometry = known.get(shape) ?? measure(sizes, edges);
    known.set(shape, geometry);
    return geometry;
  };
  /** @param {Piece} piece @returns {Part[]} */
  const partsOf = (piece) => {
    const all = fans(piece.links);
    const widest = all.at(0)?.length ?? 0;
    const geometry = widest <= WIDEST_FAN && piece.items.length <= MOST_ITEMS ? geometryOf(piece) : undefined;
    if (geometry && (geometry.width <= room || !widest)) return [{ ...piece, ...geometry }];
    // Half of the widest fans may be enough. A chain has none, and is cut in the middle.
    const tied = all.filter((fan) => fan.length === widest);
    const count = widest > WIDEST_FAN ? tied.length : Math.ceil(tied.length / 2);
    const dropped = new Set(widest === 1 ? tied[piece.links.length >> 1] : tied.slice(0, count).flat());
    dropped.forEach(cut);
    return connected({ items: piece.items, links: piece.links.filter((link) => !dropped.has(link)) }).flatMap(partsOf);
  };
  return connected(frame).flatMap(partsOf);
}
