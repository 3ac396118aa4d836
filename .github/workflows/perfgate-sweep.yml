# Checks accuracy on more inputs, and drift from the baseline, every night.
# perfgate-publish.yml keeps the result in the tracking issue.
# The dashboard of all that is stored so far is this run's artifact (docs/history.md).
name: perfgate sweep

on:
  schedule:
    - cron: "37 2 * * *" # off the hour, when GitHub drops the fewest scheduled runs
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: perfgate-sweep

jobs:
  plan:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: plan
        uses: ./.github/actions/perfgate # zizmor: ignore[self-repository] actionlint refuses `$/`
        with:
          command: plan

  sweep:
    name: sweep (${{ matrix.name }} ${{ matrix.zoo }} ${{ matrix.shard }})
    needs: plan
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    runs-on: ${{ matrix.labels }}
    timeout-minutes: 360
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: ./.github/actions/perfgate # zizmor: ignore[self-repository] actionlint refuses `$/`
        with:
          command: sweep
          runner: ${{ matrix.name }}
          zoo: ${{ matrix.zoo }}
          target: ${{ matrix.target }}
          suite: ${{ matrix.sweep_suite || matrix.suite }}
          shard: ${{ matrix.shard }}
          extras: ${{ matrix.extras }}

  dashboard:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    continue-on-error: true # a site that was not built is no finding of the sweep
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: ./.github/actions/perfgate # zizmor: ignore[self-repository] actionlint refuses `$/`
        with:
          command: dashboard
