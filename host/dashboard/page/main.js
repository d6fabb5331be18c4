// Asks the server once a second while the page is looked at, and shows the network as a whole.

/** @import { Network, Stats } from "./api.js" */
import * as api from "./api.js";
import * as detail from "./detail.js";
import { byId, fill, html, setFigures, setText } from "./dom.js";
import * as format from "./format.js";
import * as graph from "./graph.js";
import * as rates from "./rates.js";

const EVERY = 1000;
const OUTDATED = "The last reload was refused, so the network runs as it was before. The log says why.";

/** @type {Network | undefined} */
let network;
let paused = false;
/** Counts the refreshes, so that an answer to an older one is dropped. */
let round = 0;
let timer = 0;

/** The chosen operator is in the URL, so that a link leads to it and Back closes it. */
function chosen() {
  const name = new URLSearchParams(location.hash.slice(1)).get("operator");
  return network?.nodes.find((operator) => operator.name === name);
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

/** @param {string | null} name */
function choose(name) {
  location.hash = name === null ? "" : new URLSearchParams({ operator: name }).toString();
}

function showChoice() {
  detail.open(chosen());
  graph.mark(chosen()?.name ?? null);
}

function close() {
  const name = chosen()?.name;
  if (name === undefined) return;
  choose(null);
  graph.focus(name);
}

/** @param {string} word @param {string} tone @param {string[]} troubles */
function showHealth(word, tone, troubles) {
  setText(byId("health"), word);
  byId("health").className = `pill ${tone}`;
  byId("troubles").className = tone === "bad" ? "bad" : "warn";
  fill(byId("troubles"), troubles, () => troubles.map((trouble) => html("li", "", trouble)));
}

/** @param {Network} network @param {Stats} stats */
function showTotals({ nodes }, stats) {
  /** @param {string} role */
  const flow = (role) => {
    const each = nodes.filter((node) => node.role === role).map((it) => rates.current(it.name, graph.mainCounter(it)));
    const known = each.filter((rate) => rate !== undefined);
    return format.rate(known.length ? known.reduce((sum, rate) => sum + rate) : undefined);
  };
  /** @param {(counters: api.Counters) => number} read */
  const sum = (read) => Object.values(stats.operators).reduce((total, counters) => total + read(counters), 0);
  const rejects = sum((counters) => counters.counts.rejected ?? 0);
  setFigures(byId("totals"), [
    ["in", flow("source")],
    ["out", flow("sink")],
    ["queued", format.short(sum((counters) => counters.waiting))],
    ["rejects", format.short(rejects), rejects ? "bad" : ""],
    ["memory", stats.memory === null ? "–" : format.bytes(stats.memory)],
    ["up", format.duration(stats.now - stats.started)],
  ]);
  const troubles = [...stats.troubles, ...(stats.outdated ? [OUTDATED] : [])];
  if (stats.troubles.length) showHealth("degraded", "bad", troubles);
  else showHealth(paused ? "paused" : "healthy", paused ? "" : "good", troubles);
}

/** @param {() => boolean} isLatest */
async function load(isLatest) {
  const stats = await api.stats();
  const drawing = network?.version === stats.version ? network : await api.network();
  if (!isLatest()) return;
  byId("login").hidden = true;
  byId("main").hidden = false;
  document.body.classList.remove("stale");
  if (drawing !== network) {
    network = drawing;
    document.title = `${drawing.title ?? "network"} · dsm`;
    setText(byId("title"), drawing.title ?? "dsm");
    graph.draw(drawing);
    showChoice();
  }
  rates.record(stats);
  graph.update(stats);
  showTotals(drawing, stats);
  const operator = chosen();
  const more = operator && (await api.detail(operator.name, detail.chosenOutput()));
  if (more && isLatest()) detail.update(operator, stats, more);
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
    byId("token").focus();
    return showHealth("locked", "", []);
  }
  document.body.classList.add("stale");
  const cause = error instanceof Error && status ? `dsm says: ${error.message}` : "dsm cannot be reached";
  showHealth(status ? "waiting" : "offline", "warn", [`${cause}. Trying again…`]);
  if (!status) console.warn(error);
}

async function refresh() {
  clearTimeout(timer);
  const own = ++round;
  const isLatest = () => own === round;
  await load(isLatest).catch((error) => isLatest() && showFailure(error));
  if (isLatest() && !paused && !document.hidden && byId("login").hidden) timer = window.setTimeout(refresh, EVERY);
}

window.addEventListener("hashchange", () => {
  takeToken();
  showChoice();
  refresh();
});
document.addEventListener("visibilitychange", () => !document.hidden && !paused && refresh());
document.addEventListener("keydown", (event) => event.key === "Escape" && close());
graph.onChoice(choose);
byId("close").addEventListener("click", close);
byId("output").addEventListener("change", refresh);
byId("pause").addEventListener("click", () => {
  paused = !paused;
  setText(byId("pause"), paused ? "Resume" : "Pause");
  document.body.classList.toggle("paused", paused);
  if (!paused) return refresh();
  clearTimeout(timer);
  round++;
  showHealth("paused", "", []);
});
byId("login").addEventListener("submit", (event) => {
  event.preventDefault();
  api.useToken(/** @type {HTMLInputElement} */ (byId("token")).value.trim());
  refresh();
});
takeToken();
refresh();
