// What the ticker programs share: a feed of ticks, and an ordinary consumer-group worker.
import { Redis } from "ioredis";
import { serverUrl } from "../server.js";

export const STREAM = "market-updates";
export const GROUP = "evaluators";
export const SYMBOLS = ["AAPL", "AMZN", "GOOG", "META", "MSFT", "NFLX", "NVDA", "TSLA"];

/** @typedef {{symbol: string, cents: number, sequence: number}} Tick */

/**
 * A repeatable random walk. `sequence` counts each symbol's ticks from 0.
 * @param {number} count
 * @returns {Tick[]}
 */
export function makeTicks(count) {
  let seed = 1;
  const roll = (/** @type {number} */ sides) => (seed = (seed * 48271) % 2147483647) % sides;
  const latest = SYMBOLS.map((symbol) => ({ symbol, cents: 10_000, sequence: -1 }));
  return Array.from({ length: count }, () => {
    const tick = latest[roll(latest.length)];
    tick.cents += roll(101) - 50;
    tick.sequence += 1;
    return { ...tick };
  });
}

/** Connects, and starts the stream and its group afresh. */
export async function openMarket(redis = new Redis(serverUrl())) {
  await redis.del(STREAM);
  await redis.xgroup("CREATE", STREAM, GROUP, "$", "MKSTREAM");
  return redis;
}

/**
 * @param {Redis} redis
 * @param {Tick[]} ticks
 */
export async function publish(redis, ticks) {
  for (const { symbol, cents, sequence } of ticks) {
    await redis.xadd(STREAM, "*", "symbol", symbol, "cents", cents, "sequence", sequence);
  }
}

/**
 * Reads, handles and acknowledges ticks until `isDone`.
 * @param {string} name
 * @param {(tick: Tick) => Promise<void>} handle
 * @param {() => boolean} isDone
 * @param {Redis} redis A blocked read holds its connection, so each worker has its own.
 */
export async function work(name, handle, isDone, redis = new Redis(serverUrl())) {
  while (!isDone()) {
    const reply = /** @type {[string, [string, string[]][]][] | null} */ (
      await redis.xreadgroup("GROUP", GROUP, name, "COUNT", 5, "BLOCK", 100, "STREAMS", STREAM, ">")
    );
    for (const [id, [, symbol, , cents, , sequence]] of reply?.[0][1] ?? []) {
      await handle({ symbol, cents: Number(cents), sequence: Number(sequence) });
      await redis.xack(STREAM, GROUP, id);
    }
  }
  await redis.quit();
}
