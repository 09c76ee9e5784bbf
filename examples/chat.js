// A chat client loses its connection, and resumes from the last ID that it saw. On node-redis.
import assert from "node:assert/strict";
import { createClient } from "redis";
import { serverUrl } from "./server.js";

const ROOM = "chat:lobby";
const connect = () => createClient({ url: serverUrl() }).connect();

/** @type {string[]} */
const transcript = [];
let lastSeenId = "0";

/**
 * Connects, reads until the transcript has `length` lines, and hangs up.
 * @param {number} length
 */
async function listen(length) {
  const listener = await connect();
  while (transcript.length < length) {
    const reply = await listener.xRead({ key: ROOM, id: lastSeenId }, { BLOCK: 10_000 });
    assert.ok(reply, "a message was lost");
    for (const { id, message } of reply[0].messages) {
      transcript.push(message.text);
      lastSeenId = id;
    }
  }
  listener.destroy();
}

const speaker = await connect();
/** @param {string[]} lines */
async function say(...lines) {
  for (const text of lines) await speaker.xAdd(ROOM, "*", { text });
}

await speaker.del(ROOM);
await Promise.all([listen(2), say("hello", "anyone here?")]);
await say("you dropped off", "still there?");
await Promise.all([listen(5), say("welcome back")]);
await speaker.close();

const said = ["hello", "anyone here?", "you dropped off", "still there?", "welcome back"];
assert.deepEqual(transcript, said);
console.log(`${transcript.length} messages, none missed or repeated across a reconnection`);
