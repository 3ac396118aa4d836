# Measures a change. This runs the change's own code, so it holds no secret and cannot write;
# perfgate-publish.yml posts the result.
name: perfgate

on:
  pull_request:
    # `edited` is for a changed base. After `closed`, the gate of a shared commit is set anew.
    types: [opened, synchronize, reopened, edited, closed]
  merge_group:
  push:
    branches: [main]

permissions:
  contents: read

# A run that measures nothing, as after a new title, has a group of its own. It must not cancel one
# that measures, nor be cancelled by the next edit: a cancelled run makes the gate red.
concurrency:
  group: >-
    perfgate-${{ github.event_name }}-${{ github.event.pull_request.number || github.sha }}-${{
    (github.event.action == 'closed' || (github.event.action == 'edited' && !github.event.changes.base))
    && github.run_id }}
  cancel-in-progress: true

jobs:
  # Path rules belong here, not under `on`: a workflow that never starts leaves the gate pending.
  plan:
    if: github.event.action != 'closed' && (github.event.action != 'edited' || github.event.changes.base)
    runs-on: ubuntu-latest
    timeout-minutes: 10
    outputs:
      measure: ${{ steps.plan.outputs.measure }}
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          filter: blob:none
          persist-credentials: false
      - id: plan
        uses: ./.github/actions/perfgate # zizmor: ignore[self-repository] actionlint refuses `$/`
        with:
          command: plan

  measure:
    name: measure (${{ matrix.name }} ${{ matrix.zoo }} ${{ matrix.shard }})
    needs: plan
    if: needs.plan.outputs.measure == 'true'
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    runs-on: ${{ matrix.labels }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: ./.github/actions/perfgate # zizmor: ignore[self-repository] actionlint refuses `$/`
        with:
          command: check
          runner: ${{ matrix.name }}
          zoo: ${{ matrix.zoo }}
          target: ${{ matrix.target }}
          suite: ${{ matrix.suite }}
          shard: ${{ matrix.shard }}
          base: ${{ matrix.base }}
          baseline: ${{ matrix.baseline }}
          budget: ${{ matrix.budget }}
          extras: ${{ matrix.extras }}
