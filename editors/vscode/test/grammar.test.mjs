// The grammar, under the library that VS Code highlights with.

import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { createRequire } from "node:module";
import { test } from "node:test";
import oniguruma from "vscode-oniguruma";
import textmate from "vscode-textmate";

const wasm = readFileSync(createRequire(import.meta.url).resolve("vscode-oniguruma/release/onig.wasm"));
await oniguruma.loadWASM(wasm);
const source = readFileSync(new URL("../mdsl.tmLanguage.json", import.meta.url), "utf8");
const registry = new textmate.Registry({
  onigLib: Promise.resolve(oniguruma),
  loadGrammar: async () => textmate.parseRawGrammar(source, "mdsl.json"),
});
const grammar = await registry.loadGrammar("source.mdsl");

/**
 * Each token with its innermost scope, and whether all that the text opens is closed.
 * @param {string} text
 * @returns {{ tokens: Map<string, string>, isClosed: boolean }}
 */
function highlight(text) {
  assert(grammar);
  const tokens = new Map();
  let stack = textmate.INITIAL;
  for (const line of text.split("\n")) {
    const result = grammar.tokenizeLine(line, stack);
    for (const { startIndex, endIndex, scopes } of result.tokens.filter((token) => token.scopes.length > 1)) {
      tokens.set(line.slice(startIndex, endIndex).trim(), scopes.at(-1));
    }
    stack = result.ruleStack;
  }
  return { tokens, isClosed: stack.depth === 1 };
}

/** @type {[string, Record<string, string | undefined>][]} */
const CASES = [
  ['import "std/lights"; // why', { import: "keyword.control.import", "// why": "comment.line.double-slash" }],
  ['path p = "mqtt://hub/\\n";', { path: "storage.type", "mqtt://hub/": "string.quoted.double", "\\n": "constant.character.escape" }],
  ["prefix h: <http://example.org/a#>;", { "h:": "entity.name.namespace", "<http://example.org/a#>": "string.other.iri" }],
  ["stream küche { [float] co2 from $topic[2]; }", { küche: "entity.name.type", float: "storage.type", from: "keyword.other", $topic: "variable.language", co2: undefined }],
  ["reading air = in(input);", { reading: "storage.type", in: "entity.name.function" }],
  ["a = b |> hold(c in [1.5] and not d, for: 10 min);", { "|>": "keyword.operator", in: "keyword.operator.word", "1.5": "constant.numeric", for: "variable.parameter", "10 min": "constant.numeric" }],
  ["function twice(float x) = 2 * x;", { function: "keyword.other", twice: "entity.name.function" }],
  ["location = map(from = time, zone = `a // b`, stream);", { location: undefined, from: undefined, time: undefined, zone: undefined, stream: undefined, "`a // b`": "variable.other.quoted" }],
  ['test "t" {\n  repeat 2 { give a {at: null}; }\n  expect no b;\n}\nwait = a;', { give: "keyword.control", at: "variable.parameter", no: "keyword.control", null: "constant.language", wait: undefined }],
  ["a = tag({ SELECT ?r WHERE { ?r a h:Room } }, ON);", { SELECT: "keyword.other", "?r": "variable.parameter", "h:Room": "entity.name.class", ON: undefined }],
  ["rules {\n  ON event: a{} DO action: b{} END\n}", { rules: "keyword.other", END: "keyword.other" }],
  ['/* a\n"b */ a = "open\nint c = 1;', { '"b': "comment.block", int: "storage.type" }],
];

for (const [text, expected] of CASES) {
  test(text, () => {
    const { tokens, isClosed } = highlight(text);
    const found = Object.keys(expected).map((token) => [token, tokens.get(token)?.replace(/\.mdsl$/, "")]);
    assert.deepEqual(Object.fromEntries(found), expected);
    assert(isClosed);
  });
}

test("nothing is left open at the end of an example or of the standard library", () => {
  for (const folder of ["../../../examples/", "../../../mdsl/std/"].map((path) => new URL(path, import.meta.url))) {
    const names = readdirSync(folder, { recursive: true, encoding: "utf8" }).filter((name) => name.endsWith(".mdsl"));
    assert(names.length > 0);
    for (const name of names) {
      assert(highlight(readFileSync(new URL(name, folder), "utf8")).isClosed, name);
    }
  }
});
