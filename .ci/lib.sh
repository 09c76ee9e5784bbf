# shellcheck shell=bash
# What the suites share: a scratch folder, and one server at a time. Both go when the suite ends.
set -euo pipefail

SCRATCH=$(mktemp -d)
SERVER_PID=
trap 'stop_server; rm -rf "$SCRATCH"' EXIT

free_port() {
    python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}

# start_server PROGRAM [FILE] [--option value ...]
# Runs xrill or redis-server in an empty folder, and sets PORT and REDIS_URL.
start_server() {
    stop_server
    local folder
    folder=$(mktemp -d -p "$SCRATCH")
    PORT=$(free_port)
    export REDIS_URL=redis://127.0.0.1:$PORT
    "$@" --bind 127.0.0.1 --port "$PORT" --dir "$folder" >"$folder/log" 2>&1 &
    SERVER_PID=$!
    for _ in {1..600}; do
        grep -qs 'Ready to accept connections' "$folder/log" && return
        kill -0 "$SERVER_PID" 2>/dev/null || break
        sleep 0.05
    done
    echo "$1 did not start:" >&2
    cat "$folder/log" >&2
    return 1
}

# Fails if the server had crashed, or does not stop cleanly.
stop_server() {
    local pid=$SERVER_PID
    SERVER_PID=
    [[ $pid ]] || return 0
    kill "$pid"
    wait "$pid"
}

# on_both_servers COMMAND...
# The run on Redis shows that the command checks Redis's behaviour, and not a quirk of xrill's.
on_both_servers() {
    local server
    for server in "$REDIS_BIN/redis-server" "$XRILL"; do
        echo "--- $(basename "$server")"
        start_server "$server"
        "$@"
        stop_server
    done
}
