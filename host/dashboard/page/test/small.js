// Uses the dashboard of a small network, with operators of many kinds, in Chromium.

import assert from "node:assert/strict";
import { once } from "node:events";
import { DESKTOP, PHONE, becomes, card, launch, photograph, run, runAt, sees, svgOfNetwork, watchedPage } from "./support.js";

/** @import { Page } from "playwright-core" */

const MARKUP = "<img src=x onerror=alert(1)>";
const NETWORK = `stream reading { string room; float co2; string blinds; }
reading air = in("-", format: json);
stuffy = hold(co2 > 1000, for: 1h, by: room, air);
aired = seq({ high: co2 > 1000; fresh: co2 < 100; }, by: room, within: 1h, air);
habits = dtree(label: blinds, features: [co2], grace: 20, delta: 0.1, air);
mood = machine({ calm -> \`${MARKUP}\`: co2 > 1000; * -> calm: room == "<i>"; calm -> idle: after 1h; }, by: room, air);
low, high = split(co2 < 1000, air);
\`<b>\` = filter(room != "${MARKUP}", high);
join(stuffy |> select(room), aired |> select(room)) |> out("alerts.jsonl");
`;

const network = await run(NETWORK);
const printed = network.address;
const [url = "", token = ""] = printed.split("#token=");

/** @param {string} room @param {number | string} co2 */
const feed = (room, co2) => network.feed({ room, co2, blinds: Number(co2) > 1000 ? "down" : "up" });
for (let n = 0; n < 200; n++) feed(n % 2 ? "hall" : MARKUP, n % 2 ? 500 + n : 1200 + n);
feed("hall", "warming up");
const feeder = setInterval(() => [feed("hall", 600), feed(MARKUP, 1234)], 200);

/** @param {Page} page @param {string} name */
const choose = (page, name) => card(page, name).click();

/** @param {Page} page */
async function logsIn(page) {
  await page.goto(url);
  await page.fill("#token", "wrong");
  await page.keyboard.press("Enter");
  await sees(page, "#wrong", "not the token");
  await page.fill("#token", token);
  await page.keyboard.press("Enter");
  await sees(page, "#health", "healthy");
  await page.evaluate(() => sessionStorage.clear());
  await page.goto("about:blank");
  await page.goto(printed);
  await sees(page, "#health", "healthy");
  assert.ok(!page.url().includes(token));
}

/** @param {Page} page */
async function showsTheNetwork(page) {
  assert.deepEqual([await page.locator(".node").count(), await page.locator(".link").count()], [11, 11]);
  await sees(page, ".node.source", /\d\/s.*1 reject/);
  await sees(page, ".node", /stuffy.*1 key.*1 timer/);
}

/** @param {Page} page */
async function showsOperators(page) {
  await choose(page, "air");
  await sees(page, "#source", 'air = in("-", format: json);');
  await sees(page, "#place", "n.mdsl:2");
  await sees(page, "#complaints", "warming up");
  await sees(page, "#tuples td", MARKUP);
  await sees(page, "#legend", /1234.*hall600/);
  await page.selectOption("#series", { label: "one line" });
  await becomes(() => page.locator("#legend button").count(), 1);
  await sees(page, "#no-past", "--state DIR");
  await choose(page, "stuffy");
  await sees(page, "#state tr", MARKUP);
  await page.locator('#state time[data-left$=" min"]').waitFor();
  await choose(page, "aired");
  await sees(page, "#state details", /waits for\s*fresh/);
  await choose(page, "habits");
  await sees(page, "#state .tree li", /co2 > [\d.]+ → blinds = "down"/);
  await choose(page, "mood");
  await sees(page, ".chart .taken", /calm1 key/);
  await sees(page, ".chart .taken", MARKUP);
  await sees(page, ".chart .transition", 'room == "<i>"');
  assert.equal(await page.locator(".chart :is(img, i)").count(), 0);
  await choose(page, "low");
  await sees(page, "#tuples td", "hall");
  await page.selectOption("#output", { label: "2: high" });
  await sees(page, "#tuples td", "1234");
  await choose(page, "<b>");
  await sees(page, "#source", MARKUP);
  assert.equal(await page.locator("main img").count(), 0);
  await page.goBack();
  await sees(page, "#name", "low");
}

/** A state that no operator here has, to hold the page to going by shape alone. @param {Page} page */
async function showsNestedRecordsAsATree(page) {
  const fan = { step: "a", action: "fan-on", status: "succeeded", parameters: { area: 4 } };
  const running = [{ action: "ventilate", status: "running", steps: [fan, { step: "b", action: "alert", status: "waiting" }] }];
  await page.route("**/api/operator*", async (route) => {
    await route.fulfill({ json: { ...(await (await route.fetch()).json()), state: { running } } });
  });
  await sees(page, "#state details details > summary", "a: fan-onsucceeded");
  await page.locator("#state summary", { hasText: "ventilate" }).click();
  running[0].status = "failed";
  await sees(page, "#state details:not([open]) > summary .bad", "failed");
  await page.unrouteAll({ behavior: "wait" });
}

/** @param {Page} page */
async function fitsEachScreen(page) {
  await choose(page, "stuffy");
  await sees(page, "#source", "hold");
  const grounds = new Set();
  for (const [screen, viewport] of Object.entries({ phone: PHONE, desktop: DESKTOP })) {
    for (const colorScheme of /** @type {const} */ (["light", "dark"])) {
      await page.setViewportSize(viewport);
      await page.emulateMedia({ colorScheme });
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), viewport.width);
      grounds.add(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
      await photograph(page, `small-${screen}-${colorScheme}`);
    }
  }
  assert.equal(grounds.size, 2);
}

/** @param {Page} page */
async function followsReloads(page) {
  network.reload(`${NETWORK} nonsense`);
  await sees(page, "#troubles", "edit was refused");
  network.reload(`${NETWORK.replace("for: 1h", "for: 2h")} added = filter(true, air);`);
  await sees(page, ".node", "added");
  await sees(page, "#source", "for: 2h");
  await page.locator("#troubles").waitFor({ state: "hidden" });
}

/** The new run has another token, and a device that sends its fields in turn. @param {Page} page */
async function followsARestart(page) {
  const { child, address, feed } = await runAt(new URL(url).port, NETWORK.replace("string room;", "time ts; string room;"));
  const stamp = (/** @type {number} */ second) => new Date(Date.UTC(2027, 1, 3, 8, 0, second)).toISOString();
  for (let n = 0; n < 40; n++) feed({ ts: stamp(2 * n), room: "hall", co2: 500 + n }, { ts: stamp(2 * n + 1), room: "hall", blinds: "up" });
  await sees(page, "#wrong", "a new one at each start");
  await page.fill("#token", address);
  await page.keyboard.press("Enter");
  await choose(page, "air");
  const isDrawn = (/** @type {HTMLCanvasElement} */ canvas) => {
    const pixels = canvas.getContext("2d")?.getImageData(0, 0, canvas.width, canvas.height).data ?? [];
    const colour = (getComputedStyle(document.querySelector("#legend i") ?? canvas).color.match(/\d+/g) ?? []).map(Number);
    return Array.from(pixels).some((_, at) => at % 4 === 0 && colour.every((part, index) => Math.abs(pixels[at + index] - part) < 4));
  };
  await sees(page, "#legend", "hall539");
  await becomes(() => page.locator("#plot canvas").evaluate(isDrawn), true);
  await photograph(page, "small-restart");
  child.kill("SIGTERM");
}

/** @param {Page} page */
async function readsTheSvg(page) {
  const picture = svgOfNetwork();
  await page.goto(`data:image/svg+xml;base64,${picture.toString("base64")}`);
  const count = (/** @type {string} */ tag) => page.evaluate((tag) => document.getElementsByTagName(tag).length, tag);
  assert.deepEqual([await count("parsererror"), await count("title")], [0, 12]);
}

const browser = await launch();
const { page, faults } = await watchedPage(browser, printed);
for (const step of [logsIn, showsTheNetwork, showsOperators, showsNestedRecordsAsATree, fitsEachScreen, followsReloads]) await step(page);
assert.deepEqual(faults, []);
clearInterval(feeder);
network.child.kill("SIGTERM");
await once(network.child, "exit");
await sees(page, "#health", "offline");
await readsTheSvg(await browser.newPage());
await followsARestart(page);
await browser.close();
