// Two consumers share a live feed of 200 ticks, on ioredis.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { GROUP, STREAM, makeTicks, openMarket, publish, work } from "./market.js";

const redis = await openMarket();
const ticks = makeTicks(200);
/** @type {import("./market.js").Tick[]} */
const handled = [];

/** @param {string} name */
async function consume(name) {
  let count = 0;
  const evaluate = async (/** @type {import("./market.js").Tick} */ tick) => {
    await sleep(2);
    handled.push(tick);
    count += 1;
  };
  await work(name, evaluate, () => handled.length >= ticks.length);
  console.log(`${name} evaluated ${count} ticks`);
  assert.ok(count > 0, `${name} got no share of the work`);
}

await Promise.all([consume("evaluator-1"), consume("evaluator-2"), publish(redis, ticks)]);

const sorted = (/** @type {object[]} */ list) => list.map((tick) => JSON.stringify(tick)).sort();
assert.deepEqual(sorted(handled), sorted(ticks), "each tick is evaluated exactly once");
const [pending] = await redis.xpending(STREAM, GROUP);
assert.equal(pending, 0);
console.log(`${handled.length} ticks, ${pending} left pending`);
await redis.quit();
