// A numeric field over time.

/** @import { Json } from "./api.js" */
import { html, svg } from "./dom.js";
import * as format from "./format.js";

/** The style sheet has this many colours for lines. */
export const MOST_SERIES = 6;
const HEIGHT = 150;
const MARGIN = { left: 48, right: 8, top: 8, bottom: 20 };
/** Fewer points than this are each marked. */
const SPARSE = 40;

/** Round values that span the range. @param {number} least @param {number} most */
function ticks(least, most) {
  if (most - least <= Math.abs(most) * 1e-9) {
    const margin = Math.abs(most) / 10 || 1;
    [least, most] = [least - margin, most + margin];
  }
  const span = most - least;
  const unit = 10 ** Math.floor(Math.log10(span / 3));
  const step = unit * ([1, 2, 5].find((factor) => factor * unit * 4 >= span) ?? 10);
  const first = Math.floor(least / step);
  const steps = Math.max(1, Math.ceil(most / step) - first);
  if (!Number.isFinite(steps * step)) return [least, most];
  return Array.from({ length: steps + 1 }, (_, at) => Number(((first + at) * step).toPrecision(12)));
}

/** @param {number[]} levels */
function labels(levels) {
  const brief = levels.map((level) => (Math.abs(level) < 10_000 ? String(level) : format.short(level)));
  return new Set(brief).size === levels.length && brief.every((text) => text.length < 9) ? brief : levels.map(String);
}

/**
 * @param {Json[][]} tuples Newest first, each starting with its stamp.
 * @param {number} field The column to plot.
 * @param {number} by The column that tells lines apart, or -1.
 * @param {number} width
 */
export function plot(tuples, field, by, width) {
  const points = tuples.toReversed().flatMap((tuple, index) => {
    const value = tuple[field];
    if (typeof value !== "number" && typeof value !== "boolean") return [];
    return [{ at: Date.parse(String(tuple[0])), index, value: Number(value), series: by < 0 ? "" : String(tuple[by]) }];
  });
  if (!points.length) return [html("p", "faint", "The latest tuples have no value here.")];

  const stamps = points.map((point) => point.at);
  const [first, last] = [Math.min(...stamps), Math.max(...stamps)];
  const values = points.map((point) => point.value);
  const levels = ticks(Math.min(...values), Math.max(...values));
  const texts = labels(levels);
  const left = Math.max(MARGIN.left, 10 + 7 * Math.max(...texts.map((text) => text.length)));
  const [low, high, right] = [levels[0], levels[levels.length - 1], width - MARGIN.right];
  /** Tuples that share one stamp are spread out in their order. @param {{at: number, index: number}} point */
  const x = ({ at, index }) =>
    left + (right - left) * (last > first ? (at - first) / (last - first) : (index + 0.5) / tuples.length);
  /** @param {number} value */
  const y = (value) => MARGIN.top + (HEIGHT - MARGIN.top - MARGIN.bottom) * ((high - value) / (high - low) || 0);

  const chart = svg("svg", { width, height: HEIGHT, role: "img", "aria-label": `From ${low} to ${high}` });
  levels.forEach((level, at) => {
    chart.append(svg("line", { x1: left, x2: right, y1: y(level), y2: y(level) }));
    chart.append(svg("text", { x: left - 7, y: y(level) + 4, "text-anchor": "end" }, texts[at]));
  });
  if (!Number.isNaN(first)) {
    chart.append(svg("text", { x: left, y: HEIGHT - 3 }, format.time(first)));
    chart.append(svg("text", { x: right, y: HEIGHT - 3, "text-anchor": "end" }, format.time(last)));
  }
  const names = [...new Set(points.map((point) => point.series))].sort();
  const legend = html("p", "legend");
  names.slice(0, MOST_SERIES).forEach((name, colour) => {
    const own = points.filter((point) => point.series === name);
    const line = svg("polyline", { points: own.map((point) => `${x(point)},${y(point.value)}`).join(" ") });
    const dots = (points.length < SPARSE ? own : own.slice(-1)).map((point) =>
      svg("circle", { cx: x(point), cy: y(point.value), r: 2.5 }, svg("title", {}, String(point.value))),
    );
    chart.append(svg("g", { class: `series-${colour}` }, line, ...dots));
    legend.append(html("span", "", html("i", `series-${colour}`), name || "latest", format.scalar(own.at(-1)?.value)));
  });
  if (names.length > MOST_SERIES) legend.append(html("span", "faint", `${names.length - MOST_SERIES} more not drawn`));
  return [chart, legend];
}
