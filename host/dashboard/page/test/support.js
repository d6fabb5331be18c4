// What the browser tests share: a running dsm, its peers on loopback, and Chromium.
// $DSM names the binary. With DSM_SCREENSHOTS=DIR the tests save pictures of the page there.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

/** @import { ChildProcess } from "node:child_process" */
/** @import { Browser, Page } from "playwright-core" */

export const PHONE = { width: 360, height: 740 };
export const DESKTOP = { width: 1360, height: 860 };
const PATIENCE = 60_000;

const dsm = resolve(process.env.DSM ?? "dsm");
const folder = mkdtempSync(join(tmpdir(), "dsm-"));
/** @type {ChildProcess[]} */
const children = [];
process.on("exit", () => {
  for (const child of children) child.kill("SIGKILL");
  rmSync(folder, { recursive: true, maxRetries: 5 });
});

/** @param {string} name @param {string} text */
export const save = (name, text) => writeFileSync(join(folder, name), text);

/** Starts a program, and waits for a line on its standard error. @param {string} program @param {string[]} args @param {RegExp} ready */
async function start(program, args, ready) {
  const child = spawn(program, args, { cwd: folder, env: { ...process.env, HUB_KEY: "sesame-42" } });
  children.push(child);
  child.stdout.resume();
  let log = "";
  /** @type {string} */
  const line = await new Promise((found, failed) => {
    createInterface(child.stderr).on("line", (line) => (ready.test(line) ? found(line) : (log = `${log}${line}\n`.slice(-4000))));
    child.on("error", failed).on("close", () => failed(new Error(`${program} has ended:\n${log}`)));
  });
  return { child, line };
}

/** Runs a network from the file n.mdsl. @param {string} network @param {string[]} options */
export const run = (network, ...options) => runAt("0", network, ...options);

/** @param {string} port @param {string} network @param {string[]} options */
export async function runAt(port, network, ...options) {
  save("n.mdsl", network);
  const { child, line } = await start(dsm, ["run", "n.mdsl", "--http", port, ...options], /^the dashboard is at /);
  child.stdin.on("error", () => {});
  return {
    child,
    address: line.slice(line.indexOf("http")),
    /** @param {object[]} records */
    feed: (...records) => child.stdin.write(records.map((record) => `${JSON.stringify(record)}\n`).join("")),
    /** @param {string} text */
    reload(text) {
      save("n.mdsl", text);
      child.kill("SIGHUP");
    },
  };
}

export const svgOfNetwork = () => execFileSync(dsm, ["graph", "n.mdsl", "--format", "svg"], { cwd: folder });

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  await once(server.close(), "close");
  return port;
}

/** @param {number} port */
export async function startMosquitto(port) {
  save("mosquitto.conf", `listener ${port} 127.0.0.1\nallow_anonymous true\n`);
  return (await start("mosquitto", ["-c", "mosquitto.conf"], /version .* running/)).child;
}

export function launch() {
  const executablePath = process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"]).toString().trim();
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/** A page, and the list of its errors, its breaches of the security policy and its requests to other hosts. @param {Browser} browser @param {string} address */
export async function watchedPage(browser, address, viewport = DESKTOP) {
  const page = await browser.newPage({ viewport, isMobile: viewport === PHONE, hasTouch: viewport === PHONE, reducedMotion: "reduce" });
  page.setDefaultTimeout(PATIENCE);
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack ?? error.message));
  page.on("dialog", (dialog) => faults.push(`a script has run: ${dialog.message()}`));
  page.on("request", (request) => request.url().startsWith(new URL(address).origin) || faults.push(`it asked for ${request.url()}`));
  page.on("console", (message) => {
    if (["error", "warning"].includes(message.type()) && !/status of (401|422)/.test(message.text())) faults.push(message.text());
  });
  return { page, faults };
}

/** @param {Page} page @param {string} selector @param {string | RegExp} hasText */
export const sees = (page, selector, hasText) => page.locator(selector, { hasText }).filter({ visible: true }).first().waitFor();

/** @param {Page} page @param {string} name */
export const card = (page, name) => page.locator(".node").filter({ has: page.locator(".name").getByText(name, { exact: true }) });

/** Waits until a reading has the expected value. @template T @param {() => T | Promise<T>} read @param {T} expected */
export async function becomes(read, expected) {
  const deadline = Date.now() + PATIENCE;
  while (Date.now() < deadline && JSON.stringify(await read()) !== JSON.stringify(expected)) await sleep(100);
  assert.deepEqual(await read(), expected);
}

/** @param {Page} page @param {string} name */
export async function photograph(page, name) {
  const into = process.env.DSM_SCREENSHOTS;
  if (into) await page.screenshot({ path: join(into, `${name}.png`) });
}
