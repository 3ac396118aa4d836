#!/usr/bin/env bash
# Installs the perfgate that this action came with, so that one pin fixes both.
set -euo pipefail

case $COMMAND in
  check | sweep | refresh) measures=true ;;
  plan | show | dashboard | publish) measures=false ;;
  *)
    echo "::error::Set the action's command to plan, check, sweep, refresh, show, dashboard or publish."
    exit 2
    ;;
esac

# Where `perfgate init` copied this action into another repository, it put a wheel beside it.
wheels=("$GITHUB_ACTION_PATH"/perfgate-*.whl)
if [[ -f ${wheels[0]} ]]; then
  source=$GITHUB_ACTION_PATH package=./${wheels[0]##*/}
else
  source=$GITHUB_ACTION_PATH/../../.. package=.
fi
venv=$RUNNER_TEMP/perfgate-venv
if [[ $TARGET == cuda ]]; then EXTRAS=cuda${EXTRAS:+,$EXTRAS}; fi

# --no-config: the uv settings of the repository under test are not meant for perfgate.
cd "$source"
# ONNX Runtime has no wheel for Python 3.15.
uv venv --quiet --no-config --no-project --clear --python '>=3.11,<3.15' "$venv"
uv pip install --quiet --no-config --python "$venv" --constraints constraints.txt "$package${EXTRAS:+[$EXTRAS]}"

printf 'bin=%s\nmeasures=%s\n' "$venv/bin" "$measures" >>"$GITHUB_OUTPUT"
