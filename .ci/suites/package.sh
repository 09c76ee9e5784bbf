#!/usr/bin/env bash
# The packaged crate builds by itself, as `cargo install` needs it to.
set -euo pipefail

cargo package --locked --allow-dirty
