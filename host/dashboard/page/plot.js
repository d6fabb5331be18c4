// A numeric field over time, with a line for each chosen key. uPlot draws it.

/** @import { Detail, Line, Network, Point } from "./api.js" */
import * as api from "./api.js";
import { byId, fill, html, inputById, menuById, offer, resetMenu, setText } from "./dom.js";
import * as format from "./format.js";

/** The style sheet has this many colours, and the server sends no more lines. */
const MOST_LINES = 12;
/** A line keeps the points that the server has let go of, up to this many. */
const MOST_POINTS = 5000;
/** On a line with fewer times than this, each point is marked. */
const SPARSE = 30;
const FONT = `11px ${getComputedStyle(document.body).fontFamily}`;

const holder = byId("plot");
const [field, series] = [menuById("field"), menuById("series")];
const keyInput = inputById("line-key");
/** The keys that the user has chosen. With none, the server chooses. @type {string[]} */
let chosen = [];
/** @type {Line[]} */
let lines = [];
/** What the lines are of. */
let subject = "";
/** @type {InstanceType<typeof uPlot> | undefined} */
let chart;
/** What the chart was made for. */
let shape = "";

/** @param {string} name */
const colour = (name) => () => getComputedStyle(holder).getPropertyValue(`--${name}`);
const size = () => ({ width: holder.clientWidth, height: holder.clientHeight });

/** @param {number[]} levels */
function levelLabels(levels) {
  const exact = levels.map((level) => String(Number(level.toPrecision(12))));
  const brief = levels.map((level, at) => (Math.abs(level) < 10_000 ? exact[at] : format.short(level)));
  return new Set(brief).size === levels.length ? brief : exact;
}

/** From the first point to the last, and at least ten seconds. @param {InstanceType<typeof uPlot>} self @returns {[number, number]} */
function timeRange({ data: [times] }) {
  const last = times?.[times.length - 1] ?? Date.now();
  return [Math.min(times?.[0] ?? last, last - 10_000), last];
}

/** @param {number[]} times @param {number} step */
function timeLabels(times, step) {
  const labels = times.map((time) => (step < 1000 && time % 1000 ? "" : format.time(time)));
  return labels.map((label) => (step < 60_000 ? label : label.slice(0, -3)).split(" ").reverse().join("\n"));
}

/** Each line's latest known value, or that at the cursor. @param {number} time */
function showLegend(time = Infinity) {
  const entries = lines.map(({ key, points }) => ({ key, value: points.findLast(([at, value]) => at <= time && value !== null)?.[1] }));
  const isKeyed = series.value !== "[]";
  fill(byId("legend"), [entries, isKeyed], () =>
    entries.map(({ key, value }, at) => {
      const name = isKeyed ? key : field.value;
      const chip = html("button", "", html("i", `line-${at}`), name, html("b", "", value === undefined ? "–" : format.scalar(value)));
      return Object.assign(chip, { value: key, disabled: !isKeyed, title: isKeyed ? `Remove ${key}` : "" });
    }),
  );
}

/** A value between two nulls draws no line. A device that sends each field in a message of its own gives only such values. @param {Point[]} points */
function needsMarks(points) {
  /** @param {number} at */
  const isKnown = (at) => typeof points[at]?.[1] === "number";
  return new Set(points.map(([time]) => time)).size < SPARSE || points.some((_, at) => isKnown(at) && !isKnown(at - 1) && !isKnown(at + 1));
}

/** @param {boolean} isStepped */
function makeChart(isStepped) {
  const axis = { font: FONT, stroke: colour("faint"), grid: { stroke: colour("rule"), width: 1 }, ticks: { show: false } };
  /** @type {import("uplot").Options} */
  const options = {
    ...size(),
    ms: 1,
    padding: [8, 24, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false }, points: { show: false } },
    scales: { x: { range: timeRange } },
    axes: [
      { ...axis, size: 34, space: 70, values: (_, times, __, ___, step) => timeLabels(times, step) },
      { ...axis, values: (_, levels) => levelLabels(levels), size: (_, labels) => 14 + 7 * Math.max(3, ...(labels ?? []).map((it) => it.length)) },
    ],
    series: [
      {},
      ...lines.map((_, at) => ({
        stroke: colour(`line-${at}`),
        width: 1.5,
        paths: isStepped ? uPlot.paths.stepped?.({ align: 1 }) : undefined,
        points: { show: () => needsMarks(lines.at(at)?.points ?? []), size: 4, fill: colour(`line-${at}`) },
      })),
    ],
    hooks: { setCursor: [(self) => showLegend(Number(self.cursor.left) >= 0 ? self.posToVal(Number(self.cursor.left), "x") : Infinity)] },
  };
  return new uPlot(options, undefined, holder);
}

/** @param {boolean} isStepped */
function draw(isStepped) {
  const newShape = `${lines.length} ${isStepped}`;
  if (!chart || newShape !== shape) {
    chart?.destroy();
    [chart, shape] = [makeChart(isStepped), newShape];
  }
  /** @param {Line} line @returns {import("uplot").AlignedData} */
  const columns = ({ points }) => [points.map(([time]) => time), points.map(([, value]) => value)];
  chart.setData(lines.length ? uPlot.join(lines.map(columns)) : [[]]);
  const times = chart.data[0];
  const span = times.length ? `from ${format.time(times[0])} to ${format.time(times[times.length - 1])}` : "without points";
  Object.assign(holder, { role: "img", ariaLabel: `${format.counted(lines.length, "line")} of ${field.value}, ${span}` });
  showLegend();
}

/** Fills the menus, and says whether there is anything to plot. @param {Network} network @param {Detail} detail */
function offerFields({ keyFields }, { fields, tuples, by }) {
  /** @param {string[]} types */
  const named = (...types) => types.flatMap((type) => fields.filter((it) => it.type === type).map(({ name }) => name));
  const [numeric, texts] = [named("float", "int", "duration", "bool"), named("string", "iri")];
  if (!numeric.length || !tuples.length) return false;
  // Readings of different keys must not share a line. The operator knows its key, or else other operators tell it.
  // Failing that, it is the text field with the most values.
  const keys = [by, keyFields].map((names) => [...texts, ...named("int")].filter((name) => names.includes(name)));
  /** @param {string} name */
  const variety = (name) => new Set(tuples.map((tuple) => tuple[fields.findIndex((it) => it.name === name)])).size;
  const usual = keys.find((names) => names.length) ?? texts.toSorted((a, b) => variety(b) - variety(a)).slice(0, 1);
  const choices = new Map([usual, ...[...texts, ...named("int")].map((name) => [name]), []].map((it) => [JSON.stringify(it), it]));
  offer(field, numeric.map((name) => [name, name]), numeric.find((name) => !usual.includes(name)) ?? numeric[0]);
  offer(series, [...choices].map(([value, names]) => [value, names.length ? `by ${names.join(", ")}` : "one line"]), JSON.stringify(usual));
  series.hidden = choices.size < 2;
  return true;
}

/** @param {Line} line @returns {Line} */
function withOlderPoints({ key, points }) {
  const start = points.at(0)?.[0] ?? Infinity;
  const older = lines.find((line) => line.key === key)?.points.filter(([time]) => time < start) ?? [];
  return { key, points: /** @type {Point[]} */ ([...older, ...points]).slice(-MOST_POINTS) };
}

/** @param {{name: string, output: number}} stream @param {Network} network @param {Detail} detail @param {() => boolean} isLatest */
export async function load(stream, network, detail, isLatest) {
  const canPlot = offerFields(network, detail);
  byId("plotting").hidden = !canPlot;
  if (!canPlot) return;
  /** @type {string[]} */
  const by = JSON.parse(series.value);
  const question = { ...stream, field: field.value, by };
  if (subject !== JSON.stringify(question)) [subject, lines] = [JSON.stringify(question), []];
  // Once the server has chosen all the lines that fit, they stay.
  const key = chosen.length || lines.length < MOST_LINES ? chosen : lines.map((line) => line.key);
  const plot = await api.plot({ ...question, key: by.length ? key : [] });
  if (!isLatest()) return;
  lines = plot.lines.map(withOlderPoints);
  if (!chosen.length) lines.sort((a, b) => format.compareNames(a.key, b.key));
  draw(detail.fields.some(({ name, type }) => name === field.value && type === "bool"));
  const keys = plot.keys.toSorted(format.compareNames);
  fill(byId("known-keys"), keys, () => keys.map((key) => new Option(undefined, key)));
  byId("choosing").hidden = !by.length || (!chosen.length && plot.keyCount <= 1);
  setText(byId("plot-note"), `${lines.length} of ${format.exact(plot.keyCount)} keys`);
}

export function reset() {
  [chosen, lines, subject] = [[], [], ""];
  [field, series].forEach(resetMenu);
  byId("plotting").hidden = true;
}

/** The listener is told when the plot needs other data. @param {() => void} listener */
export function onQuestion(listener) {
  /** @param {string[]} keys */
  const choose = (keys) => {
    chosen = [...new Set(keys)].slice(-MOST_LINES);
    listener();
  };
  field.addEventListener("change", listener);
  series.addEventListener("change", () => choose([]));
  byId("choosing").addEventListener("submit", (event) => {
    event.preventDefault();
    if (keyInput.value) choose([...chosen, keyInput.value]);
    keyInput.value = "";
  });
  byId("legend").addEventListener("click", ({ target }) => {
    const chip = target instanceof Element ? target.closest("button") : null;
    if (chip) choose(lines.map(({ key }) => key).filter((key) => key !== chip.value));
  });
}

new ResizeObserver(() => holder.clientWidth && chart?.setSize(size())).observe(holder);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => chart?.redraw());
