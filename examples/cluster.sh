#!/usr/bin/env bash
# A replicated group of three nodes on this machine. Its data goes when it stops.
#
#   examples/cluster.sh               runs until Ctrl-C
#   examples/cluster.sh COMMAND ...   runs the command once the group serves, and exits as it does
#
# A node that is killed or shut down starts again a second later.
#
# XRILL names the program (default target/release/xrill). Node N, from 1 to 3, listens for clients
# on BASE_PORT + N (default 7000), for Sentinel's clients 10 above that, and for nodes 20 above.
# The command gets REDIS_URL, SENTINEL_PORTS, and CLUSTER_DIR, which has each node's `pid` and `log`
# in a folder named after its client port. A killed node stays down while a file `hold` is there.
set -euo pipefail

xrill=${XRILL:-$(dirname "$0")/../target/release/xrill}
base=${BASE_PORT:-7000}

fail() {
    echo "cluster.sh: $*" >&2
    exit 1
}

command -v "$xrill" >/dev/null || fail "there is no $xrill: run 'cargo build --release', or set XRILL"
if [[ ! $base =~ ^[1-9][0-9]{0,4}$ ]] || ((base > 65512)); then
    fail "BASE_PORT must be a number from 1 to 65512"
fi

ports=($((base + 1)) $((base + 2)) $((base + 3)))
peers=() sentinel_ports=() supervisors=()
for port in "${ports[@]}"; do
    peers+=("127.0.0.1:$((port + 20))")
    sentinel_ports+=($((port + 10)))
done
secret=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
folder=$(mktemp -d)

# Keeps one node running, until it fails by itself or this gets a signal.
supervise() {
    local port=$1 home=$folder/$1 status
    trap 'jobs -p | xargs kill -9 || true; wait; exit' INT TERM HUP
    while true; do
        "$xrill" --bind 127.0.0.1 --port "$port" --dir "$home/data" \
            --sentinel-port $((port + 10)) --raft-port $((port + 20)) \
            --raft-address "127.0.0.1:$((port + 20))" --raft-peers "${peers[@]}" \
            --raft-secret "$secret" >>"$home/log" 2>&1 &
        echo $! >"$home/pid"
        wait $! && status=0 || status=$?
        # 137 is SIGKILL's.
        if ((status != 0 && status != 137)); then
            echo "cluster.sh: the node on port $port ended with status $status" | tee "$home/failed"
            return
        fi
        sleep 1 &
        wait $!
        while [[ -e $home/hold ]]; do sleep 0.1; done
    done
}

has_failed() { compgen -G "$folder/*/failed" >/dev/null; }

clean_up() {
    local status=$?
    kill "${supervisors[@]}" 2>/dev/null || true
    wait
    if has_failed; then status=1; fi
    # Above 128, a signal has ended this script.
    if ((status > 0 && status < 128)); then tail -n 25 "$folder"/*/log >&2; fi
    rm -rf "$folder"
    exit "$status"
}
trap clean_up EXIT
trap 'exit 130' INT
trap 'exit 143' TERM HUP

for port in "${ports[@]}"; do
    mkdir -p "$folder/$port/data"
    # The redirection hides Bash's notice of each killed node.
    supervise "$port" >&2 2>/dev/null &
    supervisors+=($!)
done

# The log is asked first, since some other server may have the port.
serves() {
    grep -qs 'Ready to accept connections tcp' "$folder/$1/log" && "$xrill" ping -p "$1" &>/dev/null
}
for port in "${ports[@]}"; do
    until serves "$port"; do
        if has_failed || ((SECONDS > 60)); then fail "the group did not start"; fi
        sleep 0.1
    done
done

if (($#)); then
    REDIS_URL=redis://127.0.0.1:${ports[0]} SENTINEL_PORTS=${sentinel_ports[*]} CLUSTER_DIR=$folder "$@"
    exit
fi
cat <<END
Three nodes are running on 127.0.0.1. Ctrl-C stops them, and removes their data.
  Client ports:    ${ports[*]} (any of them works)
  Sentinel ports:  ${sentinel_ports[*]} (the name is mymaster)
  Look:            redis-cli -p ${sentinel_ports[0]} XRILL.RAFT STATUS
  Kill a node:     kill -9 \$(cat $folder/${ports[0]}/pid)
END
until has_failed; do sleep 1; done
