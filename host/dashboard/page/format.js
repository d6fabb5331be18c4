// Numbers, times and values, as people read them.

import { html } from "./dom.js";

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const whole = new Intl.NumberFormat("en");
const ISO_TIME = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z$/;

/** Orders names as people do, with `room2` before `room10`. */
export const compareNames = new Intl.Collator("en", { numeric: true }).compare;

/** @param {number} count */
export const short = (count) => compact.format(count);

/** @param {number} count */
export const exact = (count) => whole.format(count);

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${short(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number | undefined} perSecond */
export function rate(perSecond) {
  if (perSecond === undefined) return "–";
  if (perSecond === 0) return "idle";
  if (perSecond < 0.95) return `${Math.max(1, Math.round(perSecond * 60))}/min`;
  return `${short(Math.round(perSecond * 10) / 10)}/s`;
}

/** @param {number} count */
export function bytes(count) {
  const power = Math.min(3, Math.floor(Math.log2(count || 1) / 10));
  return `${Number((count / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.max(0, Math.round(ms / 1000));
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} days`;
}

/** In the browser's zone, and without the date if that is today's. @param {number} ms */
export function time(ms) {
  const date = new Date(ms);
  /** @param {number[]} parts */
  const pad = (...parts) => parts.map((part) => String(part).padStart(2, "0"));
  const clock = pad(date.getHours(), date.getMinutes(), date.getSeconds()).join(":");
  if (date.toDateString() === new Date().toDateString()) return clock;
  return `${pad(date.getFullYear(), date.getMonth() + 1, date.getDate()).join("-")} ${clock}`;
}

/** @param {unknown} value @returns {value is string} */
export const isTime = (value) => typeof value === "string" && ISO_TIME.test(value) && !Number.isNaN(Date.parse(value));

/** A value; a list or a record is shown as JSON. Where it is rounded, its title has it in full. @param {unknown} value */
export function scalar(value) {
  if (value === undefined) return html("span", "");
  if (value === null) return html("span", "faint", "null");
  if (isTime(value)) return Object.assign(html("time", "", time(Date.parse(value))), { dateTime: value, title: value });
  if (typeof value === "object") return html("span", "string", JSON.stringify(value));
  if (typeof value !== "number") return html("span", typeof value, String(value));
  const rounded = Math.abs(value) < 1 ? value.toPrecision(4) : value.toFixed(4);
  return Object.assign(html("span", "number", String(Number(rounded))), { title: String(value) });
}
