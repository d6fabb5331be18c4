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

/** @param {string} id */
export const inputById = (id) => /** @type {HTMLInputElement} */ (byId(id));

/** @param {string} id */
export const menuById = (id) => /** @type {HTMLSelectElement} */ (byId(id));

/**
 * Gives an element these children by changing those that it has. So what is scrolled, focused or selected stays so.
 * An element that is kept does not get the new one's listeners: listen on the parent.
 * @param {Element} parent @param {Child[]} children
 */
function patch(parent, children) {
  const old = [...parent.childNodes];
  children.forEach((child, at) => {
    const [before, after] = [old.at(at), typeof child === "string" ? new Text(child) : child];
    if (!before) parent.append(after);
    else if (before.nodeName !== after.nodeName) before.replaceWith(after);
    else if (before instanceof Element && after instanceof Element) {
      for (const name of before.getAttributeNames()) if (!after.hasAttribute(name)) before.removeAttribute(name);
      for (const { name, value } of after.attributes) if (before.getAttribute(name) !== value) before.setAttribute(name, value);
      patch(before, [...after.childNodes]);
    } else if (before.nodeValue !== after.nodeValue) before.nodeValue = after.nodeValue;
  });
  for (const child of old.slice(children.length)) child.remove();
}

/** @type {WeakMap<Element, string>} */
const shown = new WeakMap();

/** Fills an element, unless it shows this data already. @param {Element} element @param {unknown} data @param {() => Child[]} render */
export function fill(element, data, render) {
  const signature = JSON.stringify(data);
  if (shown.get(element) === signature) return;
  shown.set(element, signature);
  patch(element, render());
}

/** The menus in which the user has chosen. @type {WeakSet<HTMLSelectElement>} */
const touched = new WeakSet();
document.addEventListener("change", ({ target }) => target instanceof HTMLSelectElement && touched.add(target), true);

/** @param {HTMLSelectElement} menu @param {string[][]} options Each a value and its label. @param {string} usual */
export function offer(menu, options, usual) {
  const kept = touched.has(menu) && options.some(([value]) => value === menu.value) ? menu.value : usual;
  fill(menu, options, () => options.map(([value, label]) => new Option(label, value)));
  if (menu.value !== kept) menu.value = kept;
}

/** Forgets what the user has chosen. @param {HTMLSelectElement} menu */
export function resetMenu(menu) {
  touched.delete(menu);
  menu.selectedIndex = 0;
}

/** The chosen operator is in the URL, so that a link leads to it and Back closes it. @param {string} name */
export const addressOf = (name) => `#${new URLSearchParams({ operator: name })}`;

/** @param {string} name */
export const linkTo = (name) => Object.assign(html("a", "", name), { href: addressOf(name) });

/** @param {Element} element @param {string} text */
export const setText = (element, text) => fill(element, text, () => (text ? [text] : []));

/** @typedef {[label: string, value: string, tone?: string]} Figure */

/** @param {Element} list @param {Figure[]} figures */
export function setFigures(list, figures) {
  fill(list, figures, () =>
    figures.map(([label, value, tone]) => html("div", tone ?? "", html("dt", "", label), html("dd", "", value))),
  );
}

/** @param {Child[]} headings @param {Child[][]} rows */
export function table(headings, rows) {
  const isNumeric = headings.map((_, at) =>
    rows.some((row) => row[at] instanceof Element && row[at].matches(".number")),
  );
  /** @param {"th" | "td"} tag @param {Child[]} cells */
  const line = (tag, cells) => html("tr", "", ...cells.map((cell, at) => html(tag, isNumeric[at] ? "right" : "", cell)));
  return html("table", "", html("thead", "", line("th", headings)), html("tbody", "", ...rows.map((row) => line("td", row))));
}
