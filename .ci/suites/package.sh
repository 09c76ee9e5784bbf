#!/usr/bin/env bash
# The packaged crate installs, and serves another crate's tests as docs/testing.md says.
source .ci/lib.sh

# The dependencies are already built here.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}

rm -rf "$CARGO_TARGET_DIR/package"
cargo package --locked --allow-dirty --no-verify
mkdir -p "$SCRATCH/xrill" "$SCRATCH/user/tests"
tar -xzf "$CARGO_TARGET_DIR"/package/xrill-*.crate -C "$SCRATCH/xrill" --strip-components 1

cargo install --locked --debug --path "$SCRATCH/xrill" --root "$SCRATCH"
start_server "$SCRATCH/bin/xrill"
"$SCRATCH/bin/xrill" ping --port "$PORT"
stop_server

cp Cargo.lock "$SCRATCH/user"
cp tests/server/recipe.rs "$SCRATCH/user/tests"
cat >"$SCRATCH/user/Cargo.toml" <<'TOML'
package = { name = "user", edition = "2024" }
dev-dependencies = { xrill = { path = "../xrill" } }
profile.dev.debug = false
TOML
cargo test --manifest-path "$SCRATCH/user/Cargo.toml"
