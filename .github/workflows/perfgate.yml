# Measures a change. This runs the change's own code, so it holds no secret and cannot write;
# perfgate-publish.yml posts the result.
name: perfgate

on:
  pull_request:
  merge_group:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: perfgate-${{ github.event_name }}-${{ github.event.pull_request.number || github.sha }}
  cancel-in-progress: true

jobs:
  # Path rules belong here, not under `on`: a workflow that never starts leaves the gate pending.
  plan:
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
        uses: ./.github/actions/perfgate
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
      - uses: ./.github/actions/perfgate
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
