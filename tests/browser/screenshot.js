// Takes docs/dashboard.png, after five minutes of traffic have filled the charts. Its font is Inter.
//
//   XRILL=target/release/xrill node tests/browser/screenshot.js

import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

import { startBrowser, startSite } from "./site.js";
import { startTraffic } from "./traffic.js";

const site = await startSite();
const stopTraffic = await startTraffic(site.redis);
await sleep(305_000);

const browser = await startBrowser();
const page = await browser.newPage({ viewport: { width: 1200, height: 800 }, deviceScaleFactor: 1.5 });
await page.goto(`${site.url}/group?key=orders&group=packing`);
await page.screenshot({ path: fileURLToPath(new URL("../../docs/dashboard.png", import.meta.url)), fullPage: true });
await browser.close();
await stopTraffic();
await site.stop();
