// The panel for the chosen operator.

/** @import { Counters, Detail, Operator, Stats } from "./api.js" */
/** @import { Figure } from "./dom.js" */
import { countersOf } from "./api.js";
import { byId, fill, html, setFigures, setText, table } from "./dom.js";
import * as format from "./format.js";
import { MOST_SERIES, plot } from "./plot.js";
import * as rates from "./rates.js";
import * as state from "./state.js";

const SHOWN_TUPLES = 50;
/** A string, a comment or a number. Splitting at it leaves these at the odd places. */
const TOKEN = /("(?:\\.|[^"\\\n])*"|\/\*.*?\*\/|(?<![\w.#])\d[\d.]*[a-z]*\b)/;

const panel = byId("detail");
const [field, series, output] = ["field", "series", "output"].map((id) => /** @type {HTMLSelectElement} */ (byId(id)));
/** The menus in which the user has chosen for this operator. @type {Set<HTMLSelectElement>} */
const touched = new Set();
/** @type {Detail | undefined} */
let shown;

for (const menu of [field, series, output]) {
  menu.addEventListener("change", () => {
    touched.add(menu);
    showPlot();
  });
}

/** @param {HTMLSelectElement} menu @param {string[][]} options Each a value and its label. @param {string} usual */
function offer(menu, options, usual) {
  const kept = touched.has(menu) && options.some(([value]) => value === menu.value) ? menu.value : usual;
  fill(menu, options, () => options.map(([value, label]) => new Option(label, value)));
  if (menu.value !== kept) menu.value = kept;
}

function showPlot() {
  const { fields, tuples } = shown ?? { fields: [], tuples: [] };
  const columns = fields.map((field, at) => ({ ...field, values: new Set(tuples.map((tuple) => tuple[at])) }));
  const numeric = ["float", "int", "duration", "bool"].flatMap((type) => columns.filter((it) => it.type === type));
  byId("plotting").hidden = !numeric.length || !tuples.length;
  if (byId("plotting").hidden) return;
  const texts = columns.filter((it) => it.type === "string" || it.type === "iri");
  const telling = texts.find(({ values }) => values.size > 1 && values.size <= MOST_SERIES);
  offer(field, numeric.map(({ name }) => [name, name]), numeric[0].name);
  offer(series, [["", "one line"], ...texts.map(({ name }) => [name, `by ${name}`])], telling?.name ?? "");
  series.hidden = !texts.length;
  const [plotted, by] = [field, series].map((menu) => fields.findIndex(({ name }) => name === menu.value));
  const width = byId("plot").clientWidth;
  fill(byId("plot"), [tuples, plotted, by, width], () => plot(tuples, plotted, by, width));
}

/** @param {string} source */
function highlight(source) {
  return source.split(TOKEN).map((text, at) => {
    if (at % 2 === 0) return text;
    return html("span", text.startsWith('"') ? "quoted" : text.startsWith("/") ? "faint" : "literal", text);
  });
}

/** @param {Operator} operator @param {Counters | undefined} counters @returns {Figure[]} */
function figures({ name, role, outputs }, counters) {
  if (!counters) return [["status", "not started", "warn"]];
  const { waiting, keys, timers, counts, measures } = counters;
  /** @param {string} label @param {rates.Counter} counter @returns {Figure} */
  const flow = (label, counter) => [`${label} · ${format.rate(rates.current(name, counter))}`, format.exact(counters[counter])];
  /** @type {Figure[]} */
  const all = [...(role === "source" ? [] : [flow("in", "received")]), ...(outputs ? [flow("out", "emitted")] : [])];
  all.push(["queued", format.exact(waiting)]);
  for (const [label, count] of Object.entries({ keys, timers, ...counts })) {
    if (count) all.push([label, format.exact(count), label === "rejected" ? "bad" : ""]);
  }
  for (const [label, value] of Object.entries(measures)) all.push([label, String(format.scalar(value).textContent)]);
  return all;
}

/** @param {string} name @param {Detail} detail @param {number} now */
function showState(name, { state: inspected, age }, now) {
  const { clock, ended, bytes, ...rest } = inspected ?? {};
  fill(byId("state"), [name, rest, age === null], () =>
    age === null ? [html("p", "faint", "Not read yet: the network rests after each reading.")] : state.render(rest, name),
  );
  state.countDown(byId("state"), now);
  byId("inspection").hidden = !byId("state").hasChildNodes();
  const facts = [
    bytes ? format.bytes(Number(bytes)) : "",
    ended ? "its input has ended" : format.isTime(clock) ? `clock ${format.time(Date.parse(clock))}` : "",
    age && age > 2 ? `read ${format.duration(age * 1000)} ago` : "",
  ];
  setText(byId("size"), facts.filter(Boolean).join(" · "));
}

/** Opens the panel for an operator, or closes it. @param {Operator | undefined} operator */
export function open(operator) {
  panel.hidden = !operator;
  if (!operator) return;
  if (byId("name").textContent !== operator.name) {
    touched.clear();
    output.selectedIndex = 0;
    panel.classList.add("loading");
    panel.scrollTop = 0;
  }
  setText(byId("name"), operator.name);
  setText(byId("kind"), operator.kind);
}

export const chosenOutput = () => Number(output.value);

/** @param {Operator} operator @param {Stats} stats @param {Detail} detail */
export function update(operator, stats, detail) {
  shown = detail;
  const { source, streams, complaints, fields, tuples } = detail;
  panel.classList.remove("loading");
  setText(byId("summary"), detail.summary?.replaceAll("`", "") ?? "");
  setFigures(byId("counters"), figures(operator, countersOf(stats, operator.name)));
  fill(byId("complaints"), complaints, () =>
    Object.entries(complaints).map(([kind, text]) =>
      kind === "failed"
        ? html("li", "bad", html("b", "", "Failed"), text)
        : html("li", "warn", html("b", "", kind === "rejected" ? "Last reject" : `Last warning (${kind})`), text),
    ),
  );
  setText(byId("place"), detail.place ?? "");
  fill(byId("source"), source, () => highlight(source));
  offer(output, streams.map((name, at) => [String(at), name ? `${at + 1}: ${name}` : `output ${at + 1}`]), "0");
  output.hidden = streams.length < 2;
  showPlot();
  showState(operator.name, detail, stats.now);
  fill(byId("tuples"), [fields, tuples], () => [
    table(fields.map(({ name }) => name), tuples.slice(0, SHOWN_TUPLES).map((tuple) => tuple.map(format.scalar))),
    tuples.length ? "" : html("p", "faint", "None yet. They appear here as they pass."),
  ]);
}
