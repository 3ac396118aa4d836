name: perfgate
description: Measure a change with perfgate, or publish what was measured (docs/github.md).

inputs:
  command:
    description: "`plan`, `check`, `sweep`, `refresh`, `show`, `dashboard` or `publish`."
    required: true
  zoo:
    description: The zoo's path in the repository. For `plan` and `publish`, that of runners that name none.
    default: models.yaml
  store:
    description: Where runs are kept. Only `publish` writes there, and only trusted runs.
    default: git:perfgate-data

  runners:
    description: "`plan`, `publish`: the kinds of runner, as JSON, in place of those in .github/perfgate.yml."
  ignore-paths:
    description: "`plan`, `publish`: globs, one a line, in place of that file's `ignore_paths`."
  strict:
    description: "`true` makes `review` red: for `publish` the gate, for `check` and `sweep` the output `verdict`."
  only-runner:
    description: "`plan`: the name of the one kind of runner to use."
  token:
    description: "`publish`: the token to post with. `plan` reads the base's files with it."
    default: ${{ github.token }}
  author:
    description: "`publish`: the account that `token` posts as, if it is a GitHub App's."

  runner:
    description: The name of this kind of runner.
    default: cpu
  target:
    description: "`cpu` or `cuda`."
    default: cpu
  suite:
    description: The suite to run. Default is the zoo's own.
  models:
    description: Globs, one a line, of the models to run.
  shard:
    description: This job's part of the cases, as I/N.
  base:
    description: "`check`: the commit to compare with."
  baseline:
    description: "`check`: `paired` or `stored`."
  budget:
    description: "`check`: seconds to spend on timing."
  upload-reproducers:
    description: "`check`, `sweep`: `true` uploads the models that reproduce wrong results. They hold your weights."
  extras:
    description: perfgate's extras to install, with commas. Target `cuda` adds its own.

outputs:
  measure:
    description: "`plan`: `false` if only ignored paths changed, else `true`."
    value: ${{ steps.plan.outputs.measure }}
  matrix:
    description: "`plan`: the measuring jobs, for `strategy.matrix`."
    value: ${{ steps.plan.outputs.matrix }}
  verdict:
    description: "`check`, `sweep`, `refresh`: this job's own `pass`, `review` or `fail`."
    value: ${{ steps.measure.outputs.verdict }}
  site:
    description: "`dashboard`: the folder that holds the site."
    value: ${{ steps.measure.outputs.site }}

runs:
  using: composite
  steps:
    - uses: astral-sh/setup-uv@20cfd1bf945f4377ade1205e4dbc17946fc9a30d # v10.0.1
      with:
        version: 0.13.15 # unpinned, it takes the newest, or what the repository under test asks for
        enable-cache: false

    - id: install
      shell: bash
      run: exec bash "$GITHUB_ACTION_PATH/install.sh"
      env:
        COMMAND: ${{ inputs.command }}
        TARGET: ${{ inputs.target }}
        EXTRAS: ${{ inputs.extras }}

    # `publish` plans too: what it expects must not come from the run that it is checking.
    - id: plan
      if: inputs.command == 'plan' || inputs.command == 'publish'
      shell: bash
      run: exec "$BIN/python" -I "$GITHUB_ACTION_PATH/plan.py"
      env:
        BIN: ${{ steps.install.outputs.bin }}
        COMMAND: ${{ inputs.command }}
        GITHUB_TOKEN: ${{ inputs.token }}
        ZOO: ${{ inputs.zoo }}
        RUNNERS: ${{ inputs.runners }}
        IGNORE_PATHS: ${{ inputs.ignore-paths }}
        STRICT: ${{ inputs.strict }}
        ONLY_RUNNER: ${{ inputs.only-runner }}

    # A self-hosted runner keeps these folders on its own disk.
    - if: steps.install.outputs.measures == 'true' && runner.environment == 'github-hosted'
      uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        path: |
          ~/.cache/perfgate
          ~/.cache/huggingface/hub
        key: perfgate-${{ inputs.runner }}-${{ inputs.command }}-${{ inputs.shard }}-${{ hashFiles(inputs.zoo) }}
        restore-keys: perfgate-${{ inputs.runner }}-

    # The checkout fetched head's LFS files alone, and kept no credentials to get the base's with.
    # git gives this read-only token to the repository's own server, and to no other.
    - id: lfs
      if: inputs.command == 'check' && inputs.base
      shell: bash
      run: |
        [[ -d .git/lfs/objects ]] || exit 0
        helper='!f() { echo username=x-access-token; echo "password=$TOKEN"; }; f'
        git -c "credential.$GITHUB_SERVER_URL.helper=$helper" lfs fetch origin "$BASE" >/dev/null 2>&1 ||
          echo "::warning::Could not fetch the base's LFS files; a changed one will have no baseline."
      env:
        BASE: ${{ inputs.base }}
        TOKEN: ${{ github.token }}
        GIT_TERMINAL_PROMPT: "0"

    - id: measure
      if: steps.install.outputs.measures == 'true' || inputs.command == 'show' || inputs.command == 'dashboard'
      shell: bash
      run: exec bash "$GITHUB_ACTION_PATH/measure.sh"
      env:
        BIN: ${{ steps.install.outputs.bin }}
        COMMAND: ${{ inputs.command }}
        ZOO: ${{ inputs.zoo }}
        STORE: ${{ inputs.store }}
        KIND: ${{ inputs.runner }}
        TARGET: ${{ inputs.target }}
        SUITE: ${{ inputs.suite }}
        MODELS: ${{ inputs.models }}
        SHARD: ${{ inputs.shard }}
        BASE: ${{ inputs.base }}
        BASELINE: ${{ inputs.baseline }}
        BUDGET: ${{ inputs.budget }}
        STRICT: ${{ inputs.strict }}

    - if: always() && steps.measure.outputs.artifact
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: ${{ steps.measure.outputs.artifact }}
        path: ${{ steps.measure.outputs.out }}/report.*
        overwrite: true

    # The names of these two must not match the reports' pattern below.
    - if: always() && steps.measure.outputs.artifact && inputs.upload-reproducers == 'true'
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: reproducers-${{ steps.measure.outputs.artifact }}
        path: ${{ steps.measure.outputs.out }}/reproducers
        if-no-files-found: ignore
        overwrite: true

    - if: steps.measure.outputs.site
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: dashboard
        path: ${{ steps.measure.outputs.site }}
        overwrite: true

    # A re-run that GITHUB_TOKEN started may raise no workflow_run event, so this step waits for it.
    - id: answer
      if: inputs.command == 'publish' && github.event_name == 'issue_comment'
      shell: bash
      run: exec "$BIN/perfgate" publish --wait "--zoo=$ZOO" ${AUTHOR:+"--author=$AUTHOR"}
      env:
        BIN: ${{ steps.install.outputs.bin }}
        GITHUB_TOKEN: ${{ inputs.token }}
        AUTHOR: ${{ inputs.author }}
        ZOO: ${{ inputs.zoo }}

    # Without the reports, `publish` must still run: it is what turns the gate red.
    - if: >-
        inputs.command == 'publish' && github.event.action != 'in_progress' &&
        (github.event_name != 'issue_comment' || steps.answer.outputs.run)
      continue-on-error: true
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        pattern: perfgate-*
        path: ${{ runner.temp }}/perfgate-artifacts
        run-id: ${{ steps.answer.outputs.run || github.event.workflow_run.id || github.run_id }}
        github-token: ${{ inputs.token }}

    - if: inputs.command == 'publish' && (github.event_name != 'issue_comment' || steps.answer.outputs.run)
      shell: bash
      run: exec bash "$GITHUB_ACTION_PATH/publish.sh"
      env:
        BIN: ${{ steps.install.outputs.bin }}
        GITHUB_TOKEN: ${{ inputs.token }}
        AUTHOR: ${{ inputs.author }}
        ZOO: ${{ inputs.zoo }}
        STORE: ${{ inputs.store }}
        RUN: ${{ steps.answer.outputs.run }}
        EXPECTATIONS: ${{ steps.plan.outputs.expectations }}
