// Finds and kills the nodes that cluster.sh has started, and no others.
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Redis } from "ioredis";

const { CLUSTER_DIR, SENTINEL_PORTS } = process.env;
if (!CLUSTER_DIR || !SENTINEL_PORTS) throw new Error("Run this through examples/cluster.sh");

export const name = "mymaster";
const host = "127.0.0.1";
export const sentinels = SENTINEL_PORTS.split(" ").map((port) => ({ host, port: Number(port) }));
const clientPorts = sentinels.map((sentinel) => sentinel.port - 10);

/**
 * The client port of the leader that one node follows, if that node is up and knows one.
 * @param {{host: string, port: number}} sentinel
 */
async function askForLeader(sentinel) {
  const redis = new Redis({ ...sentinel, retryStrategy: null, enableReadyCheck: false });
  redis.on("error", () => {}); // The call below fails too.
  const address = await redis.call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", name).catch(() => null);
  redis.disconnect();
  return Array.isArray(address) ? Number(address[1]) : undefined;
}

/**
 * Waits until all three nodes follow one leader, so that the group can spare it. Once killed, it
 * stays down until the next call. Otherwise it would pass on the clients that never left it.
 */
export async function findLeader() {
  for (const port of clientPorts) rmSync(`${CLUSTER_DIR}/${port}/hold`, { force: true });
  for (;;) {
    const [port, ...others] = await Promise.all(sentinels.map(askForLeader));
    if (port && others.every((other) => other === port)) {
      const pid = Number(readFileSync(`${CLUSTER_DIR}/${port}/pid`, "utf8"));
      const follower = clientPorts.find((own) => own !== port);
      const kill = () => {
        writeFileSync(`${CLUSTER_DIR}/${port}/hold`, "");
        process.kill(pid, "SIGKILL");
      };
      return { port, pid, followerUrl: `redis://${host}:${follower}`, kill };
    }
    await sleep(100);
  }
}
