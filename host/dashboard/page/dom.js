// Builds elements. A string always becomes a text node, so data is never read as markup.

/** @typedef {Node | string} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {string} className @param {Child[]} children
 */
export function html(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag @param {Record<string, string | number>} attributes @param {Child[]} children
 */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/** @param {string} id */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/** @type {WeakMap<Element, string>} */
const shown = new WeakMap();

/**
 * Fills an element, unless it shows this data already. That keeps a selection, and an open menu.
 * @param {Element} element @param {unknown} data @param {() => Child[]} render
 */
export function fill(element, data, render) {
  const signature = JSON.stringify(data);
  if (shown.get(element) === signature) return;
  shown.set(element, signature);
  element.replaceChildren(...render());
}

/** @param {Element} element @param {string} text */
export const setText = (element, text) => fill(element, text, () => (text ? [text] : []));

/** @typedef {[label: string, value: string, tone?: string]} Figure */

/** @param {Element} list @param {Figure[]} figures */
export function setFigures(list, figures) {
  fill(list, figures, () =>
    figures.map(([label, value, tone]) => html("div", tone ?? "", html("dt", "", label), html("dd", "", value))),
  );
}

/** @param {string[]} headings @param {Child[][]} rows */
export function table(headings, rows) {
  const isNumeric = headings.map((_, at) =>
    rows.some((row) => row[at] instanceof Element && row[at].matches(".number")),
  );
  /** @param {"th" | "td"} tag @param {Child[]} cells */
  const line = (tag, cells) => html("tr", "", ...cells.map((cell, at) => html(tag, isNumeric[at] ? "right" : "", cell)));
  return html("table", "", html("thead", "", line("th", headings)), html("tbody", "", ...rows.map((row) => line("td", row))));
}
