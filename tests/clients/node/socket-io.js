// Two Socket.IO servers that know each other only through the streams adapter.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { createAdapter } from "@socket.io/redis-streams-adapter";
import { createClient } from "redis";
import { Server } from "socket.io";
import { io } from "socket.io-client";

const url = process.env.REDIS_URL;
assert.ok(url, "REDIS_URL must name a scratch server");

/**
 * @param {import("socket.io-client").Socket} client
 * @param {string} event
 */
const next = (client, event) => new Promise((resolve) => client.once(event, resolve));

/** A server, and one client connected to it. */
async function startNode() {
  const redis = await createClient({ url }).connect();
  const http = createServer().listen(0, "127.0.0.1");
  await once(http, "listening");
  const server = new Server(http, { adapter: createAdapter(redis), connectionStateRecovery: {} });
  const { port } = /** @type {import("node:net").AddressInfo} */ (http.address());
  const client = io(`http://127.0.0.1:${port}`, { transports: ["websocket"], reconnection: false });
  const [[socket]] = await Promise.all([once(server, "connection"), next(client, "connect")]);
  return { redis, server, client, socket: /** @type {import("socket.io").Socket} */ (socket) };
}

const [east, west] = [await startNode(), await startNode()];

// An adapter reads from `$` on a connection of its own, so it misses what is sent before that.
while (!/blocked_clients:2\b[^]*pubsub_clients:2\b/.test(await east.redis.info("clients"))) {
  await sleep(10);
}

after(async () => {
  for (const { redis, server, client } of [east, west]) {
    client.close();
    await server.close();
    await redis.close();
  }
});

test("a broadcast reaches the other server's client, bytes and all", async () => {
  const news = next(west.client, "news");
  east.server.emit("news", Buffer.from([0, 13, 10, 255]));
  assert.deepEqual(await news, Buffer.from([0, 13, 10, 255]));
});

test("a room's message reaches only its members", async () => {
  await west.socket.join("traders");
  const news = next(west.client, "news");
  east.server.to("admins").emit("news", "for admins");
  east.server.to("traders").emit("news", "for traders");
  assert.equal(await news, "for traders");
});

test("one server lists the sockets of both", async () => {
  const ids = (await east.server.fetchSockets()).map((socket) => socket.id);
  assert.deepEqual(ids.sort(), [east.client.id, west.client.id].sort());
});

test("a client that reconnects gets what it missed", async () => {
  const gone = Promise.all([once(west.socket, "disconnect"), next(west.client, "disconnect")]);
  west.client.io.engine.close();
  await gone;
  const sent = next(east.client, "news");
  west.server.emit("news", "while you were away");
  await sent;

  const missed = next(west.client, "news");
  west.client.connect();
  assert.equal(await missed, "while you were away");
  assert.ok(west.client.recovered);
});
