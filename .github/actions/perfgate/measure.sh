#!/usr/bin/env bash
# Runs one of perfgate's commands that need no token, and puts its report in the job summary.
set -euo pipefail

STRICT=${STRICT:-}
work=$(mktemp -d "$RUNNER_TEMP/perfgate.XXXXXX")
out=$work/report

# This job has no credentials, so it reads the data branch as the checkout fetched it. A mirror that
# shares the checkout's objects serves it, and perfgate takes only the files that it reads.
# It records nothing: the posting side does that from the report.
if [[ $STORE == git:* && $STORE != *@* ]]; then
  name=${STORE#git:}
  mirror=$work/store.git
  git clone --quiet --mirror --shared --config uploadpack.allowFilter=true . "$mirror"
  if tip=$(git rev-parse --verify --quiet "refs/remotes/origin/$name"); then
    git -C "$mirror" update-ref "refs/heads/$name" "$tip"
  fi
  STORE=$STORE@$mirror
fi

case $COMMAND in
  check) arguments=(check ${BASE:+"--base=$BASE"} ${BASELINE:+"--baseline=$BASELINE"} ${BUDGET:+"--budget=$BUDGET"}) ;;
  sweep) arguments=(sweep --no-record) ;;
  refresh) arguments=(baseline refresh --no-record) ;;
  show) arguments=(baseline show) ;;
  dashboard) arguments=(dashboard "--out=$work/site") ;;
esac
arguments+=("--zoo=$ZOO" ${STORE:+"--store=$STORE"})
if [[ $COMMAND == dashboard ]]; then
  echo "site=$work/site" >>"$GITHUB_OUTPUT"
elif [[ $COMMAND != show ]]; then
  arguments+=("--out=$out" "--runner=$KIND" "--target=$TARGET")
  arguments+=(${SUITE:+"--suite=$SUITE"} ${SHARD:+"--shard=$SHARD"})
  while read -r glob; do arguments+=(${glob:+"--model=$glob"}); done <<<"$MODELS"
  # One runner may have several zoos, and an artifact's name cannot hold a path.
  name=perfgate-$KIND-${SHARD:-1/1}-$(cksum <<<"$ZOO" | cut -d ' ' -f 1)
  printf 'artifact=%s\nout=%s\n' "${name//[^[:alnum:]._-]/-}" "$out" >>"$GITHUB_OUTPUT"
fi

# Models and their logs may print anything, so the runner must not read commands from this output.
resume=$("$BIN/python" -I -c 'import secrets; print(secrets.token_hex(16))')
echo "::stop-commands::$resume"
trap 'echo "::$resume::"' EXIT

# A cancelled job signals this shell alone. perfgate needs the signal to stop its workers.
trap 'jobs -p | xargs -r kill -TERM; wait; exit 3' INT TERM
"$BIN/perfgate" "${arguments[@]}" 2>&1 &
status=0
wait $! || status=$?

if [[ -f $out/report.json ]]; then
  head -c 1000000 "$out/report.md" >>"$GITHUB_STEP_SUMMARY" # GitHub drops a summary over 1 MiB
  verdict=$("$BIN/python" -I -c 'import json, sys; print(json.load(sys.stdin)["verdict"])' <"$out/report.json")
  if [[ $verdict == review && ${STRICT,,} == true ]]; then verdict=fail; fi
  echo "verdict=$verdict" >>"$GITHUB_OUTPUT"
  # A failed gate is a finished measurement: `publish` turns it red, and a maintainer may accept it.
  if ((status == 1)); then status=0; fi
fi
exit "$status"
