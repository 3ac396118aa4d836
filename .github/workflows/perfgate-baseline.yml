# Measures this commit as the new baseline, which perfgate-publish.yml then stores, or shows the old.
name: perfgate baseline

on:
  workflow_dispatch:
    inputs:
      command:
        description: Measure a new baseline, or only show the stored one
        type: choice
        options: [refresh, show]
        default: refresh
      models:
        description: A glob of model names or case ids; empty for all
      runner:
        description: The name of one kind of runner; empty for all

permissions:
  contents: read

jobs:
  plan:
    if: inputs.command == 'refresh'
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
          only-runner: ${{ inputs.runner }}

  refresh:
    name: refresh (${{ matrix.name }} ${{ matrix.zoo }} ${{ matrix.shard }})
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
          command: refresh
          runner: ${{ matrix.name }}
          zoo: ${{ matrix.zoo }}
          target: ${{ matrix.target }}
          suite: ${{ matrix.sweep_suite || matrix.suite }}
          models: ${{ inputs.models }}
          shard: ${{ matrix.shard }}
          extras: ${{ matrix.extras }}

  show:
    if: inputs.command == 'show'
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: ./.github/actions/perfgate # zizmor: ignore[self-repository] actionlint refuses `$/`
        with:
          command: show
