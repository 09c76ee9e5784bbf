// BullMQ: nearly every step of a job's life is a Lua script, and its events are a stream.
import assert from "node:assert/strict";
import { once } from "node:events";
import { after, test } from "node:test";
import { FlowProducer, Queue, QueueEvents, Worker } from "bullmq";
import { Redis } from "ioredis";

assert.ok(process.env.REDIS_URL, "REDIS_URL must name a scratch server");
const connection = new Redis(process.env.REDIS_URL, { maxRetriesPerRequest: null });
after(() => connection.quit());

/**
 * A queue with its events and a worker that is not yet running, all closed after the test.
 * @param {import("node:test").TestContext} context
 * @param {import("bullmq").Processor} processor
 * @param {Partial<import("bullmq").WorkerOptions>} options
 */
async function open(context, processor, options = {}) {
  const name = context.name.replaceAll(/\W+/g, "-");
  const queue = new Queue(name, { connection });
  const events = new QueueEvents(name, { connection, lastEventId: "0" });
  const worker = new Worker(name, processor, { connection, autorun: false, ...options });
  context.after(() => Promise.all([worker.close(), events.close(), queue.close()]));
  await events.waitUntilReady();
  return { queue, events, worker };
}

test("concurrent jobs return their results", async (context) => {
  const square = async (/** @type {import("bullmq").Job} */ job) => job.data.number ** 2;
  const { queue, events, worker } = await open(context, square, { concurrency: 8 });
  const numbers = Array.from({ length: 9 }, (_, number) => number);
  const jobs = await queue.addBulk(numbers.map((number) => ({ name: "square", data: { number } })));
  void worker.run();
  const results = await Promise.all(jobs.map((job) => job.waitUntilFinished(events)));
  assert.deepEqual(results, [0, 1, 4, 9, 16, 25, 36, 49, 64]);
  assert.deepEqual(await queue.getJobCounts("completed", "active"), { completed: 9, active: 0 });
});

test("a job is retried until it succeeds or runs out of attempts", async (context) => {
  const { queue, events, worker } = await open(context, async (job) => {
    if (job.attemptsMade < 2) throw new Error(`attempt ${job.attemptsMade + 1} failed`);
    return "third time";
  });
  void worker.run();
  const backoff = { type: "exponential", delay: 20 };
  const lucky = await queue.add("lucky", {}, { attempts: 3, backoff });
  assert.equal(await lucky.waitUntilFinished(events), "third time");
  const unlucky = await queue.add("unlucky", {}, { attempts: 2, backoff });
  await assert.rejects(unlucky.waitUntilFinished(events), /attempt 2 failed/);
  assert.equal(await unlucky.getState(), "failed");
});

test("delayed jobs run in order of time and never early", async (context) => {
  /** @type {string[]} */
  const order = [];
  const { queue, events, worker } = await open(context, async (job) => {
    order.push(job.name);
    return Date.now();
  });
  const timestamp = Date.now();
  const late = await queue.add("late", {}, { timestamp, delay: 600 });
  await queue.add("soon", {}, { timestamp, delay: 300 });
  assert.equal(await late.getState(), "delayed");
  void worker.run();
  assert.ok((await late.waitUntilFinished(events)) >= timestamp + 600);
  assert.deepEqual(order, ["soon", "late"]);
});

test("priorities order the queue", async (context) => {
  /** @type {number[]} */
  const order = [];
  const { queue, events, worker } = await open(context, async (job) => order.push(job.data));
  const add = (/** @type {number} */ priority) => queue.add("job", priority, { priority });
  const jobs = await Promise.all([2_000_000, 1, 70, 3].map(add));
  void worker.run();
  await Promise.all(jobs.map((job) => job.waitUntilFinished(events)));
  assert.deepEqual(order, [1, 3, 70, 2_000_000]);
});

test("QueueEvents reports each step", async (context) => {
  const { queue, events, worker } = await open(context, (job) => job.updateProgress(50));
  /** @type {string[]} */
  const seen = [];
  const steps = /** @type {const} */ (["added", "waiting", "active", "progress", "completed"]);
  for (const step of steps) events.on(step, () => seen.push(step));
  const completed = once(events, "completed");
  await queue.add("job", {});
  void worker.run();
  await completed;
  assert.deepEqual(seen, steps);
});

test("a parent waits for its children", async (context) => {
  const { queue, events, worker } = await open(context, async (job) =>
    Object.values(await job.getChildrenValues()).reduce((sum, value) => sum + value, job.data.own),
  );
  const flows = new FlowProducer({ connection });
  context.after(() => flows.close());
  const node = (/** @type {number} */ own) => ({ name: "sum", queueName: queue.name, data: { own } });
  const { job } = await flows.add({ ...node(1), children: [node(20), node(300)] });
  void worker.run();
  assert.equal(await job.waitUntilFinished(events), 321);
});

test("a dead worker's job goes to another", async (context) => {
  const timing = { lockDuration: 200, stalledInterval: 100, maxStalledCount: 100 };
  const { queue, events, worker } = await open(context, async () => "rescued", timing);
  const job = await queue.add("job", {});
  const doomed = new Worker(queue.name, null, { connection, ...timing });
  assert.equal((await doomed.getNextJob("token"))?.id, job.id);
  await doomed.close(true);
  void worker.run();
  assert.equal(await job.waitUntilFinished(events), "rescued");
});
