# shellcheck shell=bash
# The dashboard in Chromium, against a real server under traffic.
source .ci/lib.sh

node --test tests/browser/dashboard.test.js
