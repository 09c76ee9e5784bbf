// The ordered ticker on three nodes, whose leader is killed three times on the way.
//
//   ./cluster.sh node stock-ticker/failover.js
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { Redis } from "ioredis";
import { findLeader, name, sentinels } from "../cluster.js";
import { GROUP, STREAM, makeTicks, openMarket, work } from "./market.js";

/** @typedef {import("./market.js").Tick} Tick */

const TICKS_FOR_EACH_LEADER = 150;
const ticks = makeTicks(4 * TICKS_FOR_EACH_LEADER);
const label = (/** @type {Tick} */ tick) => `${tick.symbol}:${tick.sequence}`;

/** After a failover, ioredis finds the new leader and resends whatever had no reply. */
function connect() {
  const redis = new Redis({ sentinels, name, maxRetriesPerRequest: null });
  redis.on("error", () => {}); // It reports each attempt to reconnect that fails.
  return redis;
}

const redis = await openMarket(connect());
// A delivery's reply can be lost with the leader. ACKWAIT hands that tick out again.
await redis.call("XRILL.POLICY", "SET", STREAM, GROUP, "ORDERBY", "symbol", "ACKWAIT", 1000);

async function feed() {
  for (const [index, tick] of ticks.entries()) {
    const leader = index > 0 && index % TICKS_FOR_EACH_LEADER === 0 ? await findLeader() : null;
    const fields = ["symbol", tick.symbol, "cents", tick.cents, "sequence", tick.sequence];
    // With IDMP, a tick that is sent again is added once.
    const added = redis.xadd(STREAM, "IDMP", "feed", label(tick), "*", ...fields);
    leader?.kill();
    await added;
    if (leader) console.log(`Killed the leader on port ${leader.port} at tick ${index}`);
  }
}

/** @type {Set<string>} */
const finished = new Set();
let outOfOrder = 0;
let repeats = 0;

/** @param {Tick} tick */
async function evaluate(tick) {
  await sleep(Math.random() * 4);
  const before = { ...tick, sequence: tick.sequence - 1 };
  if (finished.has(label(tick))) repeats += 1;
  else if (tick.sequence > 0 && !finished.has(label(before))) outOfOrder += 1;
  finished.add(label(tick));
}

const giveUp = () => assert.fail(`stuck after ${finished.size} of ${ticks.length} ticks`);
setTimeout(giveUp, 120_000).unref();
const isDone = () => finished.size === ticks.length;
const workers = [1, 2, 3, 4].map((n) => work(`evaluator-${n}`, evaluate, isDone, connect()));
await Promise.all([feed(), ...workers]);

const entries = await redis.xrange(STREAM, "-", "+");
const [pending] = await redis.xpending(STREAM, GROUP);
await redis.quit();
console.log(
  `${entries.length} ticks: ${outOfOrder} out of order, ${pending} left pending, ${repeats} repeated`,
);

const stored = entries.map(([, [, symbol, , , , sequence]]) => `${symbol}:${sequence}`);
assert.deepEqual(stored, ticks.map(label), "each tick is stored once, in the order it was sent");
assert.equal(outOfOrder, 0);
assert.equal(pending, 0);
