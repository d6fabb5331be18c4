// Rates, worked out from successive counters.

/** @import { Operator, Stats } from "./api.js" */
/** @typedef {"received" | "emitted"} Counter */
/** @typedef {{at: number} & Record<Counter, number>} Sample */

/** How many samples are remembered. They come a second apart. */
const REMEMBERED = 61;
/** A rate looks back over this many, and further until it has seen a few tuples. */
const LEAST_SAMPLES = 4;
const LEAST_TUPLES = 8;
/** After a longer break, in ms, the samples start anew. */
const LONGEST_BREAK = 15_000;

/** @type {Map<string, Sample[]>} */
let samples = new Map();

/** The counter whose rate stands for an operator. @param {Operator} operator @returns {Counter} */
export const mainCounter = (operator) => (operator.role === "sink" ? "received" : "emitted");

/** @param {Stats} stats */
export function record(stats) {
  const at = performance.now();
  samples = new Map(
    Object.entries(stats.operators).map(([name, { received, emitted }]) => {
      const before = samples.get(name) ?? [];
      const last = before.at(-1);
      // Counters go back when a reload resets the operator.
      const goesOn = last && last.received <= received && last.emitted <= emitted && at - last.at < LONGEST_BREAK;
      if (goesOn && at - last.at < 500) return [name, before];
      return [name, [...(goesOn ? before.slice(1 - REMEMBERED) : []), { at, received, emitted }]];
    }),
  );
}

/** @param {Sample} from @param {Sample} to @param {Counter} counter */
const between = (from, to, counter) => ((to[counter] - from[counter]) * 1000) / (to.at - from.at);

/** Tuples a second; undefined until there are two samples. @param {string} name @param {Counter} counter */
export function current(name, counter) {
  const all = samples.get(name) ?? [];
  if (all.length < 2) return undefined;
  const last = all[all.length - 1];
  const from = all.slice(0, -LEAST_SAMPLES).findLast((sample) => last[counter] - sample[counter] >= LEAST_TUPLES);
  return between(from ?? all[0], last, counter);
}

/** The rate between each two samples. @param {string} name @param {Counter} counter */
export function history(name, counter) {
  const all = samples.get(name) ?? [];
  return all.slice(1).map((sample, index) => between(all[index], sample, counter));
}
