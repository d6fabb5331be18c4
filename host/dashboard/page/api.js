// What the server says, and how to ask it.

/**
 * @typedef {null | boolean | number | string | unknown[] | {[key: string]: unknown}} Json
 * @typedef {{width: number, height: number}} Size
 * @typedef {{name: string, kind: string, gist: string, role: "source" | "operator" | "sink", outputs: number}} Operator
 * @typedef {{link: {from: number, output: number, to: number}, path: string, x: number, y: number}} Route
 * @typedef {{size: Size, places: {node: number, x: number, y: number}[], routes: Route[]}} Part
 * @typedef {{card: Size, parts: Part[]}} Layout
 * @typedef {{version: string, title: string | null, nodes: Operator[], layouts: [wide: Layout, narrow: Layout]}} Network
 * @typedef {{name: string, type: string}} Field
 *
 * @typedef {object} Counters
 * @property {number} received
 * @property {number} emitted
 * @property {number} waiting
 * @property {number} keys
 * @property {number} timers
 * @property {Record<string, number>} counts
 * @property {Record<string, number | null>} measures
 * @property {boolean} failed
 *
 * @typedef {object} Stats
 * @property {string} version
 * @property {number} now
 * @property {number} started
 * @property {number | null} memory
 * @property {boolean} outdated Whether the last reload was refused.
 * @property {string[]} troubles
 * @property {Record<string, Counters>} operators
 *
 * @typedef {object} Detail
 * @property {string} source
 * @property {string | null} summary
 * @property {string | null} place
 * @property {(string | null)[]} streams The names of its outputs.
 * @property {Record<string, string>} complaints
 * @property {Field[]} fields
 * @property {Json[][]} tuples Newest first.
 * @property {Record<string, unknown> | null} state
 * @property {number | null} age The state's, in seconds.
 */

const TIMEOUT = 10_000;

/** An answer that is not the one asked for. */
export class Refusal extends Error {
  /** @param {number} status @param {string} cause */
  constructor(status, cause) {
    super(cause);
    this.status = status;
  }
}

/** The token stays in this tab, and is never part of a URL that is requested. @param {string} token */
export const useToken = (token) => sessionStorage.setItem("token", token);
export const hasToken = () => sessionStorage.getItem("token") !== null;

/** @param {string} path */
async function get(path) {
  const headers = new Headers(hasToken() ? { authorization: `Bearer ${sessionStorage.getItem("token")}` } : {});
  const response = await fetch(path, { headers, signal: AbortSignal.timeout(TIMEOUT) });
  if (!response.ok) throw new Refusal(response.status, (await response.text()).trim());
  return response.json();
}

/** @returns {Promise<Network>} */
export const network = () => get("api/network");

/** @returns {Promise<Stats>} */
export const stats = () => get("api/stats");

/** @param {string} name @param {number} output @returns {Promise<Detail>} */
export const detail = (name, output) => get(`api/operator?name=${encodeURIComponent(name)}&output=${output}`);

/** An operator's counters, if it runs. @param {Stats} stats @param {string} name */
export const countersOf = (stats, name) => (Object.hasOwn(stats.operators, name) ? stats.operators[name] : undefined);
