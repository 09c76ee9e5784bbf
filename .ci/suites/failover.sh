#!/usr/bin/env bash
# Stock clients on a group of three nodes, whose leader they kill again and again.
source .ci/lib.sh

# Below the ports that the kernel hands out, so that none is taken while its node is down.
BASE_PORT=$(
    python3 - <<'END'
import random, socket

while True:
    base = random.randrange(10000, 30000)
    try:
        for port in range(base + 1, base + 24):
            socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        continue
    print(base)
    break
END
)
export BASE_PORT

run_clients() {
    set -e
    local follower
    follower=$(node --input-type module -e '
        import { findLeader } from "./examples/cluster.js";
        console.log((await findLeader()).followerUrl);')
    REDIS_URL=$follower timeout 90 node --test-reporter spec tests/clients/node/bullmq.js
    node examples/stock-ticker/failover.js
    timeout 120 python tests/clients/python/failover.py
    timeout 120 node --test-reporter spec tests/clients/node/failover.js
}
export -f run_clients
examples/cluster.sh bash -c run_clients
