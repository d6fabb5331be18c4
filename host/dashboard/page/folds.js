// Folds the operators of a definition or a package into one card. They are known by their names: `hall.on` belongs to `hall`.

/** @import { Network, Operator } from "./api.js" */

/**
 * @typedef {object} Item What a card stands for: an operator, or a folded group.
 * @property {string} name
 * @property {string} kind
 * @property {Operator[]} members
 * @property {boolean} isGroup
 * @property {number} order The place of its first operator in the network.
 * @property {Set<string>} producers The far ends of the links into it that are not drawn.
 * @property {Set<string>} consumers Those of the links out of it.
 *
 * @typedef {{from: Item, to: Item, label: string}} Link
 *
 * @typedef {object} Frame An unfolded group, or the whole network.
 * @property {string} name
 * @property {string} kind
 * @property {number} order
 * @property {Item[]} items
 * @property {Link[]} links Those between its own items.
 * @property {Frame[]} frames
 */

/** `a.b.c` gives `a`, `a.b` and `a.b.c`. @param {string} name */
export const prefixes = (name) => name.split(".").map((_, at, steps) => steps.slice(0, at + 1).join("."));

/** The operators of each group. @param {Network} network */
export function groupsOf({ nodes }) {
  /** @type {Map<string, Operator[]>} */
  const groups = new Map();
  for (const node of nodes) {
    for (const prefix of prefixes(node.name)) groups.set(prefix, [...(groups.get(prefix) ?? []), node]);
  }
  return new Map([...groups].filter(([name, members]) => name && members.length > 1));
}

/** Takes a link out of the drawing, and has its ends name each other. @param {Link} link */
export function cut({ from, to, label }) {
  from.consumers.add(to.name);
  to.producers.add(label ? `${from.name} (${label})` : from.name);
}

/** The whole network, with these groups unfolded. @param {Network} network @param {Set<string>} unfolded */
export function fold(network, unfolded) {
  const groups = groupsOf(network);
  /** @type {Frame} */
  const whole = { name: "", kind: "", order: 0, items: [], links: [], frames: [] };
  const places = network.nodes.map((node, order) => {
    /** @param {string} group */
    const kindOf = (group) => (`${node.package}.`.startsWith(`${group}.`) ? "package" : "definition");
    const path = prefixes(node.name).filter((prefix) => groups.has(prefix));
    const folded = path.find((group) => !unfolded.has(group));
    let frame = whole;
    for (const name of folded ? path.slice(0, path.indexOf(folded)) : path) {
      const known = frame.frames.find((inner) => inner.name === name);
      const inner = known ?? { name, kind: kindOf(name), order, items: [], links: [], frames: [] };
      if (!known) frame.frames.push(inner);
      frame = inner;
    }
    const known = folded ? frame.items.find((item) => item.name === folded) : undefined;
    const own = folded ? { name: folded, kind: kindOf(folded), members: groups.get(folded) ?? [] } : { ...node, members: [node] };
    /** @type {Item} */
    const item = known ?? { ...own, isGroup: Boolean(folded), order, producers: new Set(), consumers: new Set() };
    if (!known) frame.items.push(item);
    return { frame, item };
  });
  const seen = new Set();
  for (const { from, output, to } of network.links) {
    const label = network.nodes[from].outputs > 1 && !places[from].item.isGroup ? String(output + 1) : "";
    const link = { from: places[from].item, to: places[to].item, label };
    const identity = `${link.from.order} ${label} ${link.to.order}`;
    if (link.from === link.to || seen.has(identity)) continue;
    seen.add(identity);
    if (places[from].frame === places[to].frame) places[from].frame.links.push(link);
    else cut(link);
  }
  return whole;
}
