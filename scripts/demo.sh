#!/usr/bin/env bash
# Generates a sample grocery log, mines it and shows its rules. Further options go to `mine`.
set -eo pipefail
source "$(dirname "$0")/environment.sh"
[[ -d demo/log ]] || python scripts/generate_log.py demo/log
basketspark mine demo/log demo/result --config conf/demo.toml "$@"
