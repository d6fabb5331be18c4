// Checks that vendor/ holds the files of the pinned npm packages, unchanged, and nothing else. With --copy it puts them there.

import assert from "node:assert/strict";
import { copyFileSync, readFileSync, readdirSync } from "node:fs";
import { basename, join } from "node:path";

const LIBRARIES = {
  "@dagrejs/dagre": ["LICENSE", "dist/dagre.min.js"],
  uplot: ["LICENSE", "dist/uPlot.iife.min.js", "dist/uPlot.min.css"],
};

const page = join(import.meta.dirname, "..");
/** @param {string} folder */
const manifest = (folder) => JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));

assert.deepEqual(readdirSync(join(page, "vendor")).sort(), Object.keys(LIBRARIES).map((name) => basename(name)).sort());
for (const [name, files] of Object.entries(LIBRARIES)) {
  const [installed, vendored] = [join(page, "node_modules", name), join(page, "vendor", basename(name))];
  assert.equal(manifest(installed).version, manifest(page).devDependencies[name], `${name} is not the pinned version; run npm ci`);
  for (const file of files) {
    const [original, copy] = [join(installed, file), join(vendored, basename(file))];
    if (process.argv.includes("--copy")) copyFileSync(original, copy);
    assert.ok(readFileSync(copy).equals(readFileSync(original)), `${copy} differs from ${name}'s; run npm run vendor`);
  }
  assert.deepEqual(readdirSync(vendored).sort(), files.map((file) => basename(file)).sort());
}
