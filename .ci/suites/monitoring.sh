# shellcheck shell=bash
# Prometheus's own tools accept xrill's metrics and alert rules, and redis_exporter reads xrill as
# it reads Redis.
source .ci/lib.sh

cli() { redis-cli -e -p "$PORT" "$@"; }

fill() {
    cli XGROUP CREATE orders packers 0 MKSTREAM
    for id in 1000 2000 3000; do cli XADD orders "$id" item book; done
    cli XREADGROUP GROUP packers ann COUNT 2 STREAMS orders '>'
    cli -n 1 XADD audit 5000 event login
} >/dev/null

fetch() { curl --silent --show-error --fail --noproxy '*' "$@"; }

expect_lines() {
    local file=$1 line
    while read -r line; do
        grep -qxF "$line" "$file" || { echo "missing: $line" >&2 && cat "$file" >&2 && return 1; }
    done
}

check_exporter() {
    fill
    local address exporter status=0
    address=127.0.0.1:$(free_port)
    prometheus-redis-exporter -redis.addr "$REDIS_URL" -web.listen-address "$address" \
        -check-streams 'db0=ord*' -check-single-streams db1=audit -check-keys 'db0=ord*' \
        -export-client-list 2>"$SCRATCH/exporter.log" &
    exporter=$!
    fetch --retry 20 --retry-connrefused --retry-delay 1 "http://$address/metrics" \
        >"$SCRATCH/exported" 2>>"$SCRATCH/exporter.log" || status=$?
    kill "$exporter"
    wait "$exporter" || true
    ((status == 0)) || { cat "$SCRATCH/exporter.log" >&2 && return 1; }
    if grep 'level=error' "$SCRATCH/exporter.log"; then return 1; fi
    expect_lines "$SCRATCH/exported" <<'LINES'
redis_up 1
redis_exporter_last_scrape_error{err=""} 0
redis_commands_total{cmd="xadd"} 4
redis_db_keys{db="db1"} 1
redis_config_maxmemory 0
redis_slowlog_last_id 0
redis_key_size{db="db0",key="orders"} 3
redis_stream_length{db="db0",stream="orders"} 3
redis_stream_length{db="db1",stream="audit"} 1
redis_stream_groups{db="db0",stream="orders"} 1
redis_stream_last_generated_id{db="db0",stream="orders"} 3000
redis_stream_group_consumers{db="db0",group="packers",stream="orders"} 1
redis_stream_group_messages_pending{db="db0",group="packers",stream="orders"} 2
redis_stream_group_last_delivered_id{db="db0",group="packers",stream="orders"} 2000
redis_stream_group_consumer_messages_pending{consumer="ann",db="db0",group="packers",stream="orders"} 2
LINES
}

check_own_metrics() {
    local http_port
    http_port=$(free_port)
    start_server "$XRILL" --http-port "$http_port" --appendonly yes
    fill
    cli XGROUP CREATE $'odd"\\\n\xff' $'}\r' 0 MKSTREAM >/dev/null
    fetch "http://127.0.0.1:$http_port/metrics" >"$SCRATCH/metrics"
    # This importer runs Prometheus's OpenMetrics parser, and wants a time on each sample.
    sed '/^#/! s/$/ 1700000000/' "$SCRATCH/metrics" >"$SCRATCH/timed"
    promtool tsdb create-blocks-from openmetrics "$SCRATCH/timed" "$SCRATCH/tsdb"
    mkdir -p "$SCRATCH/tsdb/wal"
    promtool tsdb dump "$SCRATCH/tsdb" >"$SCRATCH/stored"
    expect_lines "$SCRATCH/stored" <<'LINES'
{__name__="xrill_group_lag", db="0", group="packers", stream="orders"} 1 1700000000000
{__name__="xrill_group_lag", db="0", group="}\\x0d", stream="odd\"\\\n\\xff"} 0 1700000000000
LINES
}

promtool check rules config/alerts.yml
promtool test rules tests/alerts.test.yml
check_own_metrics
on_both_servers check_exporter
