# perfgate's own checks: lint, types, tests, integration tests, and the GPU's tests.
name: test

on:
  pull_request:
  merge_group:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: test-${{ github.event_name }}-${{ github.event.pull_request.number || github.sha }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - name: Allow the closed network namespace that the workflows are tested in
        run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  # The GPU runners are those of .github/perfgate.yml. Where it lists none, their job is skipped.
  find-gpus:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    outputs:
      runners: ${{ steps.gpus.outputs.runners }}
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
      - id: gpus
        shell: bash
        run: |
          runners=$(jq -c '[.include[] | select(.target == "cuda") | {name, labels}] | unique' <<<"$MATRIX")
          echo "runners=$runners" >>"$GITHUB_OUTPUT"
        env:
          MATRIX: ${{ steps.plan.outputs.matrix }}

  test-gpu:
    name: test-gpu (${{ matrix.name }})
    needs: find-gpus
    if: needs.find-gpus.outputs.runners != '[]'
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.find-gpus.outputs.runners) }}
    runs-on: ${{ matrix.labels }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.11"
      - run: make test-gpu
