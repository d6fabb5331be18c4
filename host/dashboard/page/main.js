// Asks the server once a second while the page is looked at, and shows the network as a whole.

/** @import { Network, Stats } from "./api.js" */
import * as api from "./api.js";
import * as detail from "./detail.js";
import { addressOf, byId, inputById, setText } from "./dom.js";
import * as graph from "./graph.js";
import * as health from "./health.js";
import * as list from "./list.js";
import * as rates from "./rates.js";

const EVERY = 1000;

const search = inputById("search");
/** @type {Network | undefined} */
let network;
/** @type {Stats | undefined} */
let stats;
let paused = false;
/** The token comes from the form, and dsm has not taken it yet. */
let isTokenTyped = false;
/** Counts the refreshes, so that an answer to an older one is dropped. */
let round = 0;
let timer = 0;
/** The operator whose panel is open. @type {string | undefined} */
let opened;

function chosen() {
  const name = new URLSearchParams(location.hash.slice(1)).get("operator");
  return network?.nodes.find((operator) => operator.name === name);
}

/** The operators whose name, kind and parameters hold each word of the search. */
function found() {
  const words = search.value.toLowerCase().split(/\s+/);
  return (network?.nodes ?? []).filter(({ name, kind, gist }) => {
    const text = `${name} ${kind} ${gist}`.toLowerCase();
    return words.every((word) => text.includes(word));
  });
}

/** The address that dsm prints holds the token. It is taken out, so that the address can be shared. */
function takeToken() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const token = parameters.get("token");
  if (token === null) return;
  api.useToken(token);
  parameters.delete("token");
  history.replaceState(null, "", `#${parameters}`);
}

/** Focus goes into the panel when it opens, and back to the operator when it closes. */
function showChoice() {
  const closed = chosen() ? undefined : opened;
  opened = chosen()?.name;
  detail.open(chosen());
  graph.mark(opened);
  list.mark(opened);
  if (closed !== undefined) (byId("list").hidden ? graph : list).focus(closed);
}

function showSearch() {
  const [operators, count] = [found(), network?.nodes.length ?? 0];
  const isSearch = search.value.trim() !== "";
  setText(byId("found"), `${isSearch ? `${operators.length} of ` : ""}${count} operator${count === 1 ? "" : "s"}`);
  graph.narrow(isSearch ? new Set(operators) : undefined);
  list.show(operators);
}

/** @param {boolean} isList */
function showView(isList) {
  byId("list").hidden = !isList;
  byId("graph").hidden = byId("graph-tools").hidden = isList;
  byId("as-list").ariaPressed = String(isList);
  byId("as-graph").ariaPressed = String(!isList);
  showSearch();
}

/** @param {() => boolean} isLatest */
async function loadNetwork(isLatest) {
  const newStats = await api.stats();
  const newNetwork = network?.version === newStats.version ? network : await api.network();
  if (!isLatest()) return;
  byId("login").hidden = true;
  isTokenTyped = false;
  byId("main").hidden = false;
  document.body.classList.remove("stale");
  stats = newStats;
  rates.record(stats);
  health.show(newNetwork, stats);
  if (newNetwork !== network) {
    network = newNetwork;
    document.title = `${network.title ?? "network"} · dsm`;
    setText(byId("title"), network.title ?? "dsm");
    graph.draw(network);
    showSearch();
    showChoice();
  }
  graph.update(stats);
  list.update(stats);
}

/** A paused page asks only for what the user has just chosen. Gives whether it has all that. @param {() => boolean} isLatest */
async function load(isLatest) {
  if (!paused || !stats) await loadNetwork(isLatest);
  const operator = chosen();
  return network && stats && operator && isLatest() ? detail.load(network, operator, stats, isLatest) : true;
}

/** @param {unknown} error */
function showFailure(error) {
  const status = error instanceof api.Refusal ? error.status : 0;
  // A reload has just removed the chosen operator, which the next round will see.
  if (status === 404 && chosen()) return;
  if (status === 401) {
    byId("main").hidden = true;
    byId("login").hidden = false;
    byId("wrong").hidden = !api.hasToken();
    setText(byId("wrong"), isTokenTyped ? "That is not the token." : "This page's token is not that of this run. dsm makes a new one at each start.");
    byId("token").focus();
    return health.showUnknown("locked");
  }
  document.body.classList.add("stale");
  const cause = error instanceof Error && status ? `dsm says: ${error.message}` : "dsm cannot be reached";
  health.showUnknown(status ? "waiting" : "offline", `${cause}. Trying again…`);
  if (!status) console.warn(error);
}

async function refresh() {
  clearTimeout(timer);
  const own = ++round;
  const isLatest = () => own === round;
  const isComplete = await load(isLatest).catch((error) => void (isLatest() && showFailure(error)));
  const goesOn = !paused || isComplete === false;
  if (isLatest() && goesOn && !document.hidden && byId("login").hidden) timer = window.setTimeout(refresh, EVERY);
}

window.addEventListener("hashchange", () => {
  takeToken();
  showChoice();
  refresh();
});
document.addEventListener("visibilitychange", () => !document.hidden && !paused && refresh());
document.addEventListener("keydown", (event) => {
  const field = event.target instanceof HTMLInputElement ? event.target : undefined;
  if (event.key === "Escape" && !field?.value && chosen()) location.hash = "";
  if (event.key === "/" && !field) {
    event.preventDefault();
    search.focus();
  }
});
search.addEventListener("input", showSearch);
byId("searching").addEventListener("submit", (event) => {
  event.preventDefault();
  const operators = found();
  const best = operators.find(({ name }) => name === search.value.trim()) ?? operators.at(0);
  if (best) location.hash = addressOf(best.name);
});
byId("as-graph").addEventListener("click", () => showView(false));
byId("as-list").addEventListener("click", () => showView(true));
byId("close").addEventListener("click", () => (location.hash = ""));
detail.onQuestion(refresh);
byId("pause").addEventListener("click", () => {
  paused = !paused;
  setText(byId("pause"), paused ? "Resume" : "Pause");
  document.body.classList.toggle("paused", paused);
  refresh();
});
byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  // The whole address will do too.
  api.useToken(inputById("token").value.trim().replace(/^.*#token=/, ""));
  isTokenTyped = true;
  refresh();
});
takeToken();
refresh();
