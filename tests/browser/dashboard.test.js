import assert from "node:assert/strict";
import { after, test } from "node:test";

import { startBrowser, startSite } from "./site.js";
import { call, startTraffic } from "./traffic.js";

/** @typedef {import("node:test").TestContext} TestContext */

const browser = await startBrowser();
const { url, redis, stop } = await startSite();
const stopTraffic = await startTraffic(redis);

after(async () => {
  await browser.close();
  await stopTraffic();
  await stop();
});

/**
 * Opens a page. The test fails if it throws, breaks its content policy or loads from elsewhere.
 * @param {TestContext} t
 * @param {string} address
 * @param {import("playwright-core").BrowserContextOptions} [options]
 */
async function open(t, address, options) {
  const page = await browser.newPage(options);
  /** @type {string[]} */
  const faults = [];
  const { origin, href } = new URL(address, url);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => /Content.Security.Policy/i.test(message.text()) && faults.push(message.text()));
  page.on("request", (request) => new URL(request.url()).origin === origin || faults.push(request.url()));
  t.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(href);
  return page;
}

/**
 * @param {import("playwright-core").Page} page
 * @param {string} name
 */
const press = (page, name) => page.getByRole("button", { name, exact: true }).first().click();

test("streams are searched and paged", async (t) => {
  await Promise.all(Array.from({ length: 60 }, (_, index) => call(redis, `XADD truck:${100 + index} * km 1`)));
  const page = await open(t, "/");
  await page.getByRole("searchbox").fill("TRUCK");
  await press(page, "Search");
  await page.locator("#total", { hasText: /^60$/ }).waitFor();
  await page.getByRole("link", { name: "Next" }).click();
  await page.getByRole("link", { name: "truck:159" }).waitFor();
  assert.equal(await page.locator("#streams tbody tr").count(), 10);
});

test("the first page shows rates, and leads to whoever holds the oldest entry", async (t) => {
  const page = await open(t, "/?q=orders");
  const addedEachSecond = page.locator("#streams tbody tr").first().locator("td").nth(5);
  await addedEachSecond.filter({ hasText: /[1-9]/ }).waitFor();
  await page.locator("#waiting tr", { hasText: "packer-4" }).getByRole("link", { name: "packing" }).click();

  const oldest = page.locator("#pending tbody tr").first();
  assert.match(await oldest.innerText(), /^\d+-0\s+packer-4\s+\d+.*\s1$/);
  assert.equal(await page.locator("#consumers tbody tr").count(), 4);
  assert.match(await page.locator("#policy").innerText(), /Ordered by\s+customer[^]*orders:dead/);
  for (const name of [/^Lag over/, /^Pending over/]) {
    const points = await page.getByRole("img", { name }).locator("polyline").getAttribute("points");
    assert.match(points ?? "", /^([\d.]+,[\d.]+ ){2,}$/);
  }
  await oldest.getByRole("link").click();
  await page.locator("#entries", { hasText: "c-7" }).waitFor();
  assert.equal(await page.locator("#entries tbody tr").count(), 1);
});

test("the tail follows new entries until it is paused", async (t) => {
  await call(redis, "XADD chat * says first");
  const page = await open(t, "/stream?key=chat");
  await call(redis, "XADD chat * says second");
  await page.locator("#entries tbody tr").first().getByText("second").waitFor();

  await press(page, "Pause");
  await call(redis, "XADD chat * says third");
  await page.waitForTimeout(2500);
  assert.equal(await page.getByText("third").count(), 0);
  await press(page, "Resume");
  await page.getByText("third").waitFor();
});

test("entries are chosen by time", async (t) => {
  for (const hour of ["09", "10", "11"]) {
    await call(redis, `XADD shifts ${Date.parse(`2024-03-01T${hour}:00Z`)} hour h${hour}`);
  }
  const page = await open(t, "/stream?key=shifts");
  await page.getByLabel("From").fill("2024-03-01 09:30");
  await page.getByLabel("To", { exact: false }).fill("2024-03-01 10:30");
  await press(page, "Show");
  await page.getByRole("link", { name: "Live tail" }).waitFor();
  assert.deepEqual(await page.locator("#entries dd").allInnerTexts(), ["h10"]);
});

test("names with markup and binary bytes are text, and their letters can be redriven", async (t) => {
  const markup = `<img src=x onerror="throw 1"></script>&`;
  const [stream, dead] = ["", "dead"].map((end) => Buffer.from(`${markup}\xff\n${end}`, "latin1"));
  await redis.call("XGROUP", "CREATE", stream, markup, "0", "MKSTREAM");
  await redis.call("XRILL.POLICY", "SET", stream, markup, "MAXDELIVERIES", 1, "DEADLETTER", dead);
  for (const id of [1, 2, 3]) await redis.call("XADD", stream, id, markup, stream);
  await redis.call("XREADGROUP", "GROUP", markup, markup, "STREAMS", stream, ">");
  await redis.call("XNACK", stream, markup, "FAIL", "IDS", 3, 1, 2, 3);

  const page = await open(t, "/dead-letters");
  await page.getByRole("link", { name: `${markup}\\xff\\x0adead` }).click();
  assert.equal(await page.locator("#letters dd").first().innerText(), `${markup}\\xff\\x0a`);
  assert.equal(await page.locator("main img").count(), 0);
  await press(page, "Redrive");
  await page.getByText("Redrove 1 letter.").waitFor();
  assert.equal(await redis.xlen(dead), 2);
  await press(page, "Redrive all");
  await page.getByText("No letters here").waitFor();
  const again = await redis.call("XREADGROUP", "GROUP", markup, "next", "STREAMS", stream, ">");
  assert.equal(/** @type {unknown[][][]} */ (again)[0][1].length, 3);
});

test("it follows the system's colours, and fits a phone", async (t) => {
  const colours = [];
  for (const colorScheme of /** @type {const} */ (["light", "dark"])) {
    const page = await open(t, "/group?key=orders&group=packing", { colorScheme, viewport: { width: 390, height: 800 } });
    const html = page.locator("html");
    colours.push(await html.evaluate((root) => root.computedStyleMap().get("--page")?.toString()));
    assert.equal(await html.evaluate((root) => root.scrollWidth), 390);
  }
  assert.notEqual(colours[0], colours[1]);
});

test("a user logs in, watches an empty server fill, and is told when it is gone", async (t) => {
  const locked = await startSite();
  t.after(locked.stop);
  await call(locked.redis, "ACL SETUSER ann on >word +@all ~mine");
  await call(locked.redis, "CONFIG SET requirepass other");
  const page = await open(t, locked.url, { httpCredentials: { username: "ann", password: "word" } });
  await page.getByText("No streams yet").waitFor();
  await call(locked.redis, "XADD theirs * f v");
  await call(locked.redis, "XADD mine * f v");
  await page.getByRole("link", { name: "mine" }).waitFor();
  assert.equal(await page.getByText("theirs").count(), 0);
  await locked.stop();
  await page.getByText("Not updating").waitFor();
});
