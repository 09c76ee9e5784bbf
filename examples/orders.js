// Billing and fulfillment each see every order, at their own pace, from one stream. On node-redis.
import assert from "node:assert/strict";
import { createClient } from "redis";
import { serverUrl } from "./server.js";

const STREAM = "orders";
const redis = await createClient({ url: serverUrl() }).connect();

/**
 * Handles and acknowledges a group's next orders, and gives their numbers.
 * @param {string} group
 * @param {number} count
 */
async function handleOrders(group, count) {
  const reply = await redis.xReadGroup(group, "worker", { key: STREAM, id: ">" }, { COUNT: count });
  /** @type {{id: string, message: Record<string, string>}[]} */
  const orders = reply?.[0].messages ?? [];
  for (const { id } of orders) await redis.xAck(STREAM, group, id);
  return orders.map(({ message }) => Number(message.order));
}

async function lags() {
  const groups = await redis.xInfoGroups(STREAM);
  return Object.fromEntries(groups.map(({ name, lag }) => [name, lag]));
}

await redis.del(STREAM);
for (const group of ["billing", "fulfillment"]) {
  await redis.xGroupCreate(STREAM, group, "$", { MKSTREAM: true });
}
const numbers = Array.from({ length: 20 }, (_, index) => 1001 + index);
for (const order of numbers) await redis.xAdd(STREAM, "*", { order: String(order) });

assert.deepEqual(await handleOrders("billing", 100), numbers);
assert.deepEqual(await handleOrders("fulfillment", 5), numbers.slice(0, 5));
assert.deepEqual(await lags(), { billing: 0, fulfillment: 15 });

// ACKED trims only what every group has finished with.
assert.equal(await redis.xTrim(STREAM, "MAXLEN", 0, { policy: "ACKED" }), 5);

assert.deepEqual(await handleOrders("fulfillment", 100), numbers.slice(5));
assert.deepEqual(await lags(), { billing: 0, fulfillment: 0 });
console.log(`${numbers.length} orders billed and fulfilled`);
await redis.close();
