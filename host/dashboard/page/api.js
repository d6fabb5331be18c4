// What the server says, and how to ask it.

/**
 * @typedef {null | boolean | number | string | unknown[] | {[key: string]: unknown}} Json
 * @typedef {"source" | "operator" | "sink"} Role
 * @typedef {{name: string, kind: string, package: string, gist: string, role: Role, outputs: number}} Operator
 * @typedef {{name: string, type: string}} Field
 * @typedef {{text: string, at: number}} Complaint
 * @typedef {[time: number, value: number | null]} Point
 * @typedef {{key: string, points: Point[]}} Line
 * @typedef {{lines: Line[], keys: string[], keyCount: number}} Plot
 *
 * @typedef {object} Network
 * @property {string} version
 * @property {string | null} title
 * @property {Operator[]} nodes
 * @property {{from: number, output: number, to: number}[]} links Their ends are indexes of nodes.
 * @property {string[]} keyFields The fields that any operator has in its `by:`.
 * @property {boolean} keepsState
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
 * @property {Complaint | null} outage Why its peer is down, and since when.
 * @property {number} backlog How many messages wait for its peer.
 *
 * @typedef {object} Stats
 * @property {string} version
 * @property {number} now
 * @property {number} started
 * @property {number | null} memory
 * @property {string[] | null} refusal The errors for which the last reload was refused.
 * @property {string[]} troubles
 * @property {Record<string, Counters>} operators
 *
 * @typedef {object} Detail
 * @property {string} source
 * @property {string | null} summary
 * @property {string | null} place
 * @property {(string | null)[]} streams The names of its outputs.
 * @property {string[]} by The fields of its key.
 * @property {Record<string, Complaint>} complaints The latest of each kind.
 * @property {Field[]} fields
 * @property {Json[][]} tuples Newest first.
 * @property {Record<string, unknown> | null} state
 * @property {number | null} age The state's, in seconds.
 */

const TIMEOUT = 10_000;
/** The server drops a connection after this long. */
const REPLAY_TIMEOUT = 30_000;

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

/** @param {string} path @param {Record<string, string | number | string[]>} parameters A list is given item by item. */
async function get(path, parameters = {}, timeout = TIMEOUT) {
  const pairs = Object.entries(parameters).flatMap(([name, value]) => [value].flat().map((item) => [name, String(item)]));
  const headers = new Headers(hasToken() ? { authorization: `Bearer ${sessionStorage.getItem("token")}` } : {});
  const response = await fetch(`${path}?${new URLSearchParams(pairs)}`, { headers, signal: AbortSignal.timeout(timeout) });
  if (!response.ok) throw new Refusal(response.status, (await response.text()).trim());
  return response;
}

/** @returns {Promise<Network>} */
export const network = async () => (await get("api/network")).json();

/** @returns {Promise<Stats>} */
export const stats = async () => (await get("api/stats")).json();

/** @param {{name: string, output: number, search: string}} question @returns {Promise<Detail>} */
export const detail = async (question) => (await get("api/operator", question)).json();

/** @param {{name: string, output: number, field: string, by: string[], key: string[]}} question @returns {Promise<Plot>} */
export const plot = async (question) => (await get("api/plot", question)).json();

/** @param {{name: string, key: string[], at: string, since: string}} question */
export const why = async (question) => (await get("api/why", question, REPLAY_TIMEOUT)).text();

/** An operator's counters, if it runs. @param {Stats} stats @param {string} name */
export const countersOf = (stats, name) => (Object.hasOwn(stats.operators, name) ? stats.operators[name] : undefined);
