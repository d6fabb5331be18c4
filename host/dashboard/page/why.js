// "Why?": asks what the chosen operator did at a time in the past, and shows the answer.

/** @import { Detail, Network } from "./api.js" */
import * as api from "./api.js";
import { byId, fill, html, inputById } from "./dom.js";

const form = /** @type {HTMLFormElement} */ (byId("why"));
const answer = byId("answer");
let operator = "";
/** Counts the questions, so that an answer to an older one is dropped. */
let round = 0;

/** @param {string} text @param {string} tone */
function show(text, tone) {
  answer.hidden = !text;
  answer.className = tone;
  fill(answer, text, () => text.trimEnd().split("\n").map((line) => html("span", /^ +\S*\d /.test(line) ? "step" : "", `${line}\n`)));
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const own = ++round;
  const given = [...byId("why-keys").querySelectorAll("input")].filter((input) => input.value.trim());
  // Where a key has several fields, two of them may have the same value.
  const key = given.map(({ name, value }) => (name ? `${name}=${value.trim()}` : value.trim()));
  const [at, since] = ["why-at", "why-since"].map((id) => inputById(id).value.trim());
  show("Replaying the past…", "faint");
  const [text, tone] = await api.why({ name: operator, key, at, since }).then(
    (text) => [text, ""],
    // An error names the command's flag, which is a field's label here.
    (error) => [error instanceof api.Refusal ? error.message.replace(/^--/, "") : "dsm has not answered.", "bad"],
  );
  if (own !== round) return;
  show(text, tone);
  answer.scrollIntoView({ block: "nearest" });
});

/** The key and the times stay, since a question often goes on to the operator above. @param {string} name */
export function reset(name) {
  operator = name;
  round++;
  show("", "");
}

/** @param {Network} network @param {Detail} detail */
export function update({ keepsState }, { by }) {
  form.hidden = !keepsState;
  byId("no-past").hidden = keepsState;
  /** @param {string} name */
  const field = (name) => {
    const input = Object.assign(html("input", ""), { name, placeholder: "any", autocomplete: "off", autocapitalize: "none" });
    return html("label", "", `${name || "key"} `, input);
  };
  fill(byId("why-keys"), by, () => (by.length ? by : [""]).map(field));
}
