// Node.js clients go on writing while the leader is killed. Run it through examples/cluster.sh.
import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Queue, Worker } from "bullmq";
import { Redis } from "ioredis";
import { ErrorReply, createClient, createSentinel } from "redis";
import { findLeader, name, sentinels } from "../../../examples/cluster.js";

const NUMBERS = Array.from({ length: 60 }, (_, number) => String(number));

/** Each client reports every connection that fails, and must have a listener for that. */
const ignore = () => {};

/**
 * Adds each number to a stream, with a `kill -9` while the one in the middle is on its way.
 * @param {string} key
 * @param {Awaited<ReturnType<typeof findLeader>>} leader
 * @param {(words: string[]) => Promise<unknown>} send
 */
async function writeThroughFailover(key, leader, send) {
  const answered = [];
  for (const number of NUMBERS) {
    const added = send(["XADD", key, "IDMP", "writer", number, "*", "number", number]);
    if (number === "30") leader.kill();
    answered.push([await added, ["number", number]]);
  }
  assert.deepEqual(await send(["XRANGE", key, "-", "+"]), answered);
}

test("ioredis, by Sentinel's protocol", async (context) => {
  const leader = await findLeader();
  const redis = new Redis({ sentinels, name, maxRetriesPerRequest: null }).on("error", ignore);
  context.after(() => redis.disconnect());
  await writeThroughFailover(context.name, leader, ([first, ...rest]) => redis.call(first, rest));
});

test("ioredis, through a follower", async (context) => {
  const leader = await findLeader();
  const redis = new Redis(leader.followerUrl, { maxRetriesPerRequest: null }).on("error", ignore);
  context.after(() => redis.disconnect());
  await writeThroughFailover(context.name, leader, ([first, ...rest]) => redis.call(first, rest));
});

test("node-redis, by Sentinel's protocol", async (context) => {
  const leader = await findLeader();
  const redis = createSentinel({ name, sentinelRootNodes: sentinels }).on("error", ignore);
  await redis.connect();
  context.after(() => redis.destroy());
  await writeThroughFailover(context.name, leader, (words) => redis.sendCommand(false, words));
});

test("node-redis, through a follower", async (context) => {
  const leader = await findLeader();
  const redis = createClient({ url: leader.followerUrl }).on("error", ignore);
  await redis.connect();
  context.after(() => redis.destroy());
  // It reconnects by itself, but leaves resending to the application.
  await writeThroughFailover(context.name, leader, async (words) => {
    for (;;) {
      try {
        return await redis.sendCommand(words);
      } catch (error) {
        if (error instanceof ErrorReply && !error.message.startsWith("MASTERDOWN")) throw error;
        await sleep(100);
      }
    }
  });
});

test("the sentinels' events take both off a leader that has frozen", async (context) => {
  const leader = await findLeader();
  const followers = sentinels.filter((sentinel) => sentinel.port - 10 !== leader.port);
  const detection = { failoverDetector: true, sentinelCommandTimeout: 2000 };
  const ioredis = new Redis({ sentinels, name, maxRetriesPerRequest: null, ...detection });
  ioredis.on("error", ignore);
  const nodeRedis = createSentinel({ name, sentinelRootNodes: followers }).on("error", ignore);
  context.after(async () => {
    leader.kill();
    ioredis.disconnect();
    await nodeRedis.destroy();
  });
  await Promise.all([
    new Promise((resolve) => ioredis.once("failoverSubscribed", resolve)),
    nodeRedis.connect(),
  ]);

  // Its sockets stay open, so nothing else tells the clients.
  process.kill(leader.pid, "SIGSTOP");
  await Promise.all([ioredis.sadd("frozen", "ioredis"), nodeRedis.sAdd("frozen", "node-redis")]);
  assert.deepEqual((await ioredis.smembers("frozen")).sort(), ["ioredis", "node-redis"]);
});

test("BullMQ finishes every job, through a follower", async (context) => {
  const leader = await findLeader();
  const connection = new Redis(leader.followerUrl, { maxRetriesPerRequest: null });
  connection.on("error", ignore);
  const queue = new Queue("failover", { connection }).on("error", ignore);
  await queue.addBulk(NUMBERS.map((number) => ({ name: number, data: {} })));

  /** @type {Set<string>} */
  const handled = new Set();
  const handle = async (/** @type {import("bullmq").Job} */ job) => {
    if (job.name === "30" && !handled.has(job.name)) leader.kill();
    handled.add(job.name);
  };
  // A job whose reply was lost with the leader comes back as stalled.
  const stalls = { lockDuration: 2000, stalledInterval: 500, maxStalledCount: 100 };
  const worker = new Worker(queue.name, handle, { connection, concurrency: 4, ...stalls });
  worker.on("error", ignore);
  context.after(async () => {
    await Promise.all([worker.close(), queue.close()]);
    connection.disconnect();
  });

  while ((await queue.getCompletedCount()) < NUMBERS.length) await sleep(100);
  assert.deepEqual(handled, new Set(NUMBERS));
  const left = await queue.getJobCounts("waiting", "active", "failed");
  assert.ok(Object.values(left).every((count) => count === 0), JSON.stringify(left));
});
