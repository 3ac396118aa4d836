#!/usr/bin/env bash
# Publishes the downloaded reports.
set -euo pipefail

reports=$RUNNER_TEMP/perfgate-artifacts
mkdir -p "$reports"
mapfile -t planned <<<"$EXPECTATIONS"

# Exit code 1 is a red gate, duly posted. This job fails only if it could not do its own work.
"$BIN/perfgate" publish "$reports" "--zoo=$ZOO" "${planned[@]}" \
  ${STORE:+"--store=$STORE"} ${AUTHOR:+"--author=$AUTHOR"} ${RUN:+"--run=$RUN"} || {
  status=$?
  ((status == 1)) || exit "$status"
}
