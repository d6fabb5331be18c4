// Uses the dashboard of a house with 100 rules and 1,000 keys in Chromium, on a desktop's screen and on a phone's.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { after, test } from "node:test";
import { DESKTOP, PHONE, becomes, card, freePort, launch, photograph, run, save, sees } from "./support.js";
import { startMosquitto, svgOfNetwork, watchedPage } from "./support.js";

/** @import { Page } from "playwright-core" */

const LONG_NAME = "guest_bathroom_window_left_open";
const [httpPort, mqttPort] = [await freePort(), await freePort()];

/** @template T @param {number} count @param {(at: number) => T} make */
const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));

/** Of the 100 rules, 10 are calls of a definition and 10 stand in a package. */
const NETWORK = `import "cellar.mdsl";
stream reading { string room; float co2; }
reading sensors = in("-", format: json);
operator too_high(float limit, reading input) {
  high = filter(co2 > limit, input);
  return high |> throttle(every: 1h, by: room) |> select(room);
}
stuffy = hold(co2 > 1000, for: 1h, by: room, sensors);
${LONG_NAME} = hold(co2 < 300, for: 1h, by: room, sensors);
${times(78, (n) => `rule_${n} = hold(room == "room${n}" and co2 > 5000, for: 10min, by: room, sensors); alert_${n} = select(room, rule_${n});`).join("\n")}
${times(10, (n) => `floor_${n} = too_high(${9000 + n}, sensors);`).join("\n")}
alerts = join(${[...times(78, (n) => `alert_${n}`), ...times(10, (n) => `floor_${n}`)].join(", ")});
out("alerts.jsonl", alerts);
bell = filter(room == "door", sensors);
out("http://127.0.0.1:${httpPort}/ring?key=" + env("HUB_KEY"), bell);
out("mqtt://127.0.0.1:${mqttPort}/ring", bell);
`;
save(
  "cellar.mdsl",
  `package cellar {
  stream reading { time ts; string room; float rh; }
  reading air = in("cellar.csv");
  ${times(10, (n) => `damp_${n} = hold(rh > ${80 + n}, for: 1h, by: room, air);`).join("\n")}
  out("damp.jsonl", join(${times(10, (n) => `damp_${n}`).join(", ")}));
}`,
);
save("cellar.csv", "ts,room,rh\n2027-02-03T08:00:00Z,cellar,60\n");

const hub = createServer((request, response) => request.resume().on("end", () => response.end()));
const startHub = () => once(hub.listen(httpPort, "127.0.0.1"), "listening");
const stopHub = () => hub.close().closeAllConnections();
await startHub();
let broker = await startMosquitto(mqttPort);
const house = await run(NETWORK, "--state", "state");
const browser = await launch();

// Each room is stuffy and waits. Eight go on reporting, each at a level of its own.
house.feed(...times(1000, (n) => ({ room: `room${999 - n}`, co2: 1100 })));
let tick = 0;
/** @param {number} room */
const level = (room) => 1100 + 100 * room + Math.round(40 * Math.sin(tick / 5 + room));
const feeder = setInterval(() => (tick++, house.feed(...[0, 1, 2, 3, 4, 5, 6, 999].map((n, at) => ({ room: `room${n}`, co2: level(at) })))), 300);

after(async () => {
  clearInterval(feeder);
  await browser.close();
  stopHub();
  house.child.kill("SIGKILL");
  broker.kill();
});

/** A test that runs at both widths. @param {string} name @param {(page: Page, snap: (name: string) => Promise<void>) => Promise<void>} steps */
function onEachScreen(name, steps) {
  for (const [screen, viewport] of Object.entries({ desktop: DESKTOP, phone: PHONE })) {
    test(`${name} (${screen})`, async (context) => {
      const { page, faults } = await watchedPage(browser, house.address, viewport);
      context.after(() => page.close());
      await page.goto(house.address);
      await card(page, "sensors").waitFor();
      await steps(page, (name) => photograph(page, `${name}-${screen}`));
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), viewport.width);
      assert.deepEqual(faults, []);
    });
  }
}

/** @param {Page} page @param {string} words */
async function open(page, words) {
  await page.fill("#search", words);
  await page.keyboard.press("Enter");
  await page.locator("#detail:not(.loading)").waitFor();
}

/** Waits for the page to have refreshed itself. @param {Page} page @param {string} path */
async function refreshes(page, path) {
  for (let count = 0; count < 3; count++) await page.waitForResponse(`**/api/${path}*`);
}

/** The names of the cards that lie outside the screen's width, over another card, or have their name cut short. @param {Page} page */
const unreadable = (page) =>
  page.evaluate(() => {
    const cards = [...document.querySelectorAll(".node")].map((node) => ({ name: node.querySelector(".name"), box: node.getBoundingClientRect() }));
    /** @param {DOMRect} a @param {DOMRect} b */
    const meet = (a, b) => a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
    const bad = cards.filter(
      ({ name, box }) => !name || name.scrollWidth > name.clientWidth || box.left < 0 || box.right > innerWidth || cards.some((it) => meet(it.box, box)),
    );
    return bad.map(({ name }) => name?.textContent);
  });

onEachScreen("a hundred rules make a readable picture", async (page, snap) => {
  assert.deepEqual(await unreadable(page), []);
  await card(page, LONG_NAME).waitFor();
  assert.match(await card(page, "rule_7").innerText(), /from sensors/);
  assert.match(await card(page, "alert_7").innerText(), /to alerts/);
  await refreshes(page, "stats");
  await snap("picture");
  await page.click("#fold-all");
  assert.equal(`${await page.locator(".node").count()} operators`, await page.innerText("#found"));
  assert.deepEqual(await unreadable(page), []);
});

onEachScreen("the picture zooms", async (page, snap) => {
  const width = async () => Math.round((await card(page, "sensors").boundingBox())?.width ?? 0);
  const usual = await width();
  await page.click("#zoom-in");
  assert.ok((await width()) > usual);
  await page.click("#zoom-out");
  await page.click("#zoom-fit");
  assert.ok(await page.locator("#graph").evaluate((graph) => graph.scrollHeight <= graph.clientHeight));
  await snap("fit");
  await page.click("#zoom-fit");
  assert.equal(await width(), usual);
});

onEachScreen("definitions and packages fold", async (page, snap) => {
  assert.match(await card(page, "floor_3").innerText(), /definition[^]*3 operators/);
  assert.match(await card(page, "cellar").innerText(), /package[^]*13 operators/);
  assert.equal(await card(page, "floor_3.high").count(), 0);
  await card(page, "floor_3").click();
  await card(page, "floor_3.high").scrollIntoViewIfNeeded();
  await snap("unfolded");
  await page.keyboard.press("Enter");
  assert.equal(await card(page, "floor_3.high").count(), 0);
  await open(page, "cellar.damp_4");
  await page.click("#close");
  await card(page, "cellar.damp_4").waitFor();
});

onEachScreen("a search finds operators by name and by text", async (page, snap) => {
  const shown = () => page.locator(".node:not(.missed) .name").allInnerTexts();
  await page.fill("#search", "ROOM42");
  assert.deepEqual(await shown(), ["rule_42"]);
  assert.equal(await page.locator(".node:visible").count(), 2);
  await snap("search");
  await page.fill("#search", "damp_3");
  assert.deepEqual(await shown(), ["cellar"]);
  await page.fill("#search", "nothing like it");
  await sees(page, ".hint", "No operator matches");
});

onEachScreen("the list sorts", async (page, snap) => {
  const first = () => page.locator("#list tbody a").first().innerText();
  await page.click("#as-list");
  assert.deepEqual((await page.locator("#list tbody a").allInnerTexts()).slice(0, 3), ["alert_0", "alert_1", "alert_2"]);
  await page.getByRole("button", { name: "name" }).click();
  assert.equal(await first(), "stuffy");
  await page.locator("#list th", { hasText: "out" }).click();
  assert.equal(await first(), "sensors");
  await page.locator("#list th", { hasText: "keys" }).click();
  await becomes(first, "stuffy");
  await page.locator("#list").evaluate((list) => list.scrollTo(0, 0));
  await snap("list");
  await page.locator("#list tbody a").first().click();
  await sees(page, "#source", "stuffy = hold");
});

onEachScreen("a sink whose peer is down is marked with the cause and its backlog, also while paused", async (page, snap) => {
  const [http, mqtt] = [httpPort, mqttPort].map((port) => page.locator(`.node.sink[title*=":${port}/"]`));
  await sees(page, "#health", "healthy");
  stopHub();
  broker.kill();
  await once(broker, "exit");
  try {
    await mqtt.filter({ hasText: "peer down" }).waitFor();
    house.feed(...times(5, (n) => ({ room: "door", co2: 400 + n })));
    for (const sink of [http, mqtt]) await sink.filter({ hasText: "down · 5 waiting" }).waitFor();
    await sees(page, "#health", "degraded");
    await becomes(() => page.locator("#troubles li", { hasText: /\(5 waiting\) has been down since .*refused/i }).count(), 2);
    await http.scrollIntoViewIfNeeded();
    await snap("outage");
    await http.click();
    await sees(page, "#complaints .bad", /peer went down\d\d:\d\d:\d\d.*refused/i);
    await sees(page, "#counters", "backlog5");
    assert.doesNotMatch(await page.content(), /sesame/);

    const warnings = await page.innerText("#troubles");
    await page.click("#pause");
    await sees(page, "#pause", "Resume");
    assert.equal(await page.innerText("#troubles"), warnings);
    assert.equal(await page.innerText("#health"), "degraded");
    await snap("outage-panel");
    await page.click("#pause");
  } finally {
    await startHub();
    broker = await startMosquitto(mqttPort);
  }
  await sees(page, "#health", "healthy");
  assert.equal(await page.locator(".node.failed").count(), 0);
  await page.click("#close");
  await page.click("#as-list");
  await becomes(async () => [...new Set(await page.locator("#list td:nth-child(9)").allInnerTexts())], ["0"]);
});

onEachScreen("all can be reached, and focus follows", async (page, snap) => {
  const focused = () => page.evaluate(() => document.activeElement?.querySelector(".name")?.textContent ?? document.activeElement?.id);
  /** Whether the focused element can be seen, and lies under nothing. */
  const isFocusInSight = () =>
    page.evaluate(() => {
      const { activeElement } = document;
      const box = activeElement?.getClientRects()[0];
      return Boolean(box && activeElement.contains(document.elementFromPoint(box.x + box.width / 2, box.y + 6)));
    });
  await page.keyboard.press("/");
  while ((await focused()) !== "stuffy") await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await becomes(focused, "name");
  await sees(page, "#state", "room999");
  await snap("panel");
  await page.click("#pause", { trial: true });
  const reached = [];
  while (reached.at(-1) !== "key-search") {
    await page.keyboard.press("Tab");
    reached.push(await focused());
    assert.ok(await isFocusInSight(), `${reached.at(-1)} is hidden`);
  }
  for (const id of ["close", "why-at"]) assert.ok(reached.includes(id), id);
  if (page.viewportSize()?.width === PHONE.width) {
    await page.focus("#close");
    await page.keyboard.press("Shift+Tab");
    assert.equal(await focused(), "pause");
  }
  await page.keyboard.press("Escape");
  await becomes(focused, "stuffy");
  await becomes(isFocusInSight, true);
});

onEachScreen("the state keeps its scroll position", async (page) => {
  await open(page, "stuffy");
  const table = page.locator("#state .scroll");
  await table.evaluate((element) => element.scrollTo(30, 700));
  const position = () => table.evaluate((element) => [element.scrollLeft, element.scrollTop]);
  const [scrolled, text] = [await position(), await table.innerText()];
  await becomes(async () => (await table.innerText()) !== text, true);
  assert.equal(scrolled[1], 700);
  assert.deepEqual(await position(), scrolled);
});

onEachScreen("any key can be found, with its true phase", async (page, snap) => {
  const firstRow = () => page.locator("#state tbody tr").first().innerText();
  await open(page, "stuffy");
  await sees(page, "#keys-note", "100 of 1,000 keys");
  assert.doesNotMatch(await page.innerText("#inspection"), /armed/);
  // The second is also the start of 110 older keys.
  for (const room of ["room500", "room1"]) {
    await page.fill("#key-search", room);
    await becomes(async () => (await firstRow()).trim().split(/\s/)[0], room);
    assert.match(await firstRow(), /true, but not yet for long enough/);
  }
  await page.locator("#keys-note").scrollIntoViewIfNeeded();
  await snap("keys");
  await page.fill("#key-search", "attic");
  await sees(page, "#keys-note", "No key that has state matches. A key without state: armed");
});

onEachScreen("a plot has a line for each chosen key, over a useful span", async (page, snap) => {
  /** What the page draws, as the server last gave it. @type {import("../api.js").Line[]} */
  let lines = [];
  page.on("response", async (response) => {
    if (response.url().includes("/api/plot")) lines = (await response.json().catch(() => ({ lines }))).lines;
  });
  await open(page, "sensors");
  const rooms = times(7, (n) => `room${n}`).concat("room999");
  for (const [at, room] of rooms.entries()) {
    await page.fill("#line-key", room);
    await page.keyboard.press("Enter");
    await becomes(() => page.locator("#legend button").count(), at + 1);
  }
  // These would have pushed everything else out of a short list of tuples.
  const start = Date.now();
  house.feed(...times(3000, (n) => ({ room: `room${10 + (n % 980)}`, co2: 1100 })));
  await becomes(() => lines.length === 8 && lines.every(({ points }) => points[0][0] <= start && points.length >= 20), true);
  await sees(page, "#plot-note", /8 of 9\d\d keys|8 of 1,0\d\d keys/);
  assert.deepEqual(lines.map(({ key }) => key), rooms);
  lines.forEach(({ points }, at) => assert.ok(points.every(([, co2]) => Math.abs(Number(co2) - 1100 - 100 * at) <= 40 || co2 === 1100)));
  // Each line's colour is on the canvas, in a band of its own.
  const heights = await page.locator("#plot canvas").evaluate((/** @type {HTMLCanvasElement} */ canvas) => {
    const pixels = canvas.getContext("2d")?.getImageData(0, 0, canvas.width, canvas.height).data ?? [];
    return [...document.querySelectorAll("#legend i")].map((dot) => {
      const colour = (getComputedStyle(dot).color.match(/\d+/g) ?? []).map(Number);
      const rows = [];
      for (let at = 0; at < pixels.length; at += 4) {
        if (pixels[at + 3] > 200 && colour.every((part, index) => Math.abs(pixels[at + index] - part) < 4)) rows.push(Math.floor(at / 4 / canvas.width));
      }
      return rows[rows.length >> 1];
    });
  });
  assert.ok(heights.every((height, at) => height < (heights[at - 1] ?? Infinity)), String(heights));
  await page.locator("#choosing").scrollIntoViewIfNeeded();
  await snap("plot");
  await page.locator("#legend button", { hasText: "room3" }).click();
  await becomes(() => page.locator("#legend button").count(), 7);
});

onEachScreen("the last reject is the latest, with its time", async (page, snap) => {
  await open(page, "sensors");
  const start = Date.now();
  house.feed(...times(50, (n) => ({ room: "attic", co2: `fault ${start}-${n}` })));
  await sees(page, "#complaints", `fault ${start}-49`);
  const [shown] = (await page.innerText("#complaints time")).split(",");
  const seconds = times(Math.ceil((Date.now() - start) / 1000) + 1, (n) => new Date(start + 1000 * n).toTimeString().slice(0, 8));
  assert.ok(seconds.includes(shown), shown);
  await snap("reject");
});

onEachScreen("why? explains a key at a time", async (page, snap) => {
  await open(page, "stuffy");
  await page.getByLabel("room", { exact: true }).fill("room500");
  await page.keyboard.press("Enter");
  await sees(page, "#answer", /stuffy did not fire for room "room500"[^]*wait of 1h began/);
  await snap("why");
  await page.fill("#why-at", "2001-02-03T03:10");
  await page.keyboard.press("Enter");
  await sees(page, "#answer.bad", "2001");
  await page.fill("#why-at", "last night");
  await page.keyboard.press("Enter");
  await sees(page, "#answer.bad", /^at "last night": that is not a time/);
});

onEachScreen("a refused edit shows its error and its place, also while paused", async (page, snap) => {
  const line = NETWORK.split("\n").length;
  house.reload(`${NETWORK}out("mqtt://127.0.0.1:${mqttPort}/a", user: "me", password: "hunter2", sensros);`);
  await sees(page, "#troubles", new RegExp(`edit was refused.*n\\.mdsl:${line}:\\d+: .*sensros`));
  assert.doesNotMatch(await page.content(), /hunter2/);
  await page.click("#pause");
  await sees(page, "#pause", "Resume");
  await sees(page, "#troubles", "sensros");
  await snap("refused");
  await page.click("#pause");
  house.reload(NETWORK);
  await sees(page, "#health", "healthy");
});

test("the licences can be reached from the page", async () => {
  const page = await browser.newPage();
  await page.goto(house.address);
  await page.click("#licences");
  await sees(page, "body", /Chris Pettitt[^]*Permission is hereby granted[^]*Leon Sorokin/);
  await page.close();
});

test("dsm graph draws a hundred rules as a picture, and not as a strip", async () => {
  const page = await browser.newPage();
  await page.goto(`data:image/svg+xml;base64,${svgOfNetwork().toString("base64")}`);
  const { width, height, spilling } = await page.evaluate(() => {
    const texts = [...document.querySelectorAll("rect[class] ~ text")];
    /** @param {Element | null | undefined} element */
    const right = (element) => element?.getBoundingClientRect().right ?? 0;
    const spilling = texts.filter((text) => right(text) > right(text.parentElement?.querySelector("rect")));
    const { width, height } = document.documentElement.getBoundingClientRect();
    return { width, height, spilling: spilling.map((text) => text.textContent) };
  });
  assert.ok(width < 2 * height && height < 2 * width, `${width} by ${height}`);
  assert.deepEqual(spilling, []);
  await page.setViewportSize({ width: Math.ceil(width), height: Math.ceil(height) });
  await photograph(page, "svg");
  await page.close();
});
