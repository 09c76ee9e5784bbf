// Four workers work out each tick's change from the price before it, which is right only if a
// symbol's ticks finish in order. The workers know nothing of policies: the server decides.
//
//   node price-changes.js --expect reordered   on Redis, or xrill with no policy
//   node price-changes.js --expect ordered     on xrill started with ordered.toml
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { GROUP, STREAM, makeTicks, openMarket, publish, work } from "./market.js";

/** @typedef {import("./market.js").Tick} Tick */

const { expect } = parseArgs({ options: { expect: { type: "string" } } }).values;
assert.ok(expect === "ordered" || expect === "reordered", "give --expect ordered or reordered");

class Evaluator {
  /** @type {Map<string, Tick>} */
  latest = new Map();
  /** @type {Map<string, number>} */
  changes = new Map();
  outOfOrder = 0;

  /** @param {Tick} tick */
  record(tick) {
    const before = this.latest.get(tick.symbol) ?? tick;
    if (tick.sequence < before.sequence) this.outOfOrder += 1;
    this.changes.set(`${tick.symbol} ${tick.sequence}`, tick.cents - before.cents);
    this.latest.set(tick.symbol, tick);
  }
}

const redis = await openMarket();
const ticks = makeTicks(1000);
await publish(redis, ticks);

const truth = new Evaluator();
ticks.forEach((tick) => truth.record(tick));

const evaluator = new Evaluator();
/** @param {Tick} tick */
async function evaluate(tick) {
  await sleep(Math.random() * 4); // Real work takes an uneven time.
  evaluator.record(tick);
}
const isDone = () => evaluator.changes.size === ticks.length;
await Promise.all([1, 2, 3, 4].map((number) => work(`evaluator-${number}`, evaluate, isDone)));

const wrong = [...truth.changes].filter(([tick, change]) => evaluator.changes.get(tick) !== change);
const [pending] = await redis.xpending(STREAM, GROUP);
await redis.quit();
console.log(
  `${ticks.length} ticks: ${evaluator.outOfOrder} out of order, ${wrong.length} wrong price changes`,
);

assert.equal(pending, 0);
assert.equal(evaluator.outOfOrder === 0, expect === "ordered");
assert.equal(wrong.length === 0, expect === "ordered");
