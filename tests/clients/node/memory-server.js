// redis-memory-server, with xrill as its system binary.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Redis } from "ioredis";
import { RedisMemoryServer } from "redis-memory-server";

const systemBinary = process.env.XRILL;
assert.ok(systemBinary, "XRILL must name the xrill binary");

test("redis-memory-server starts and stops xrill", async (context) => {
  const server = await RedisMemoryServer.create({
    binary: { systemBinary },
    instance: { args: ["--test-controls", "yes"] },
  });
  context.after(() => server.stop());
  const redis = new Redis(await server.getPort(), await server.getHost());
  context.after(() => redis.disconnect());

  assert.match(await redis.info("server"), /xrill_version:/);
  await redis.call("XRILL.CLOCK", "FREEZE", 1000);
  assert.equal(await redis.xadd("events", "*", "kind", "test"), "1000-0");
});
