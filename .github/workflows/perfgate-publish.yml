# Posts what the other perfgate workflows measured. It runs the default branch's code only, on a
# hosted runner, and reads their artifacts as data.
name: perfgate publish

# The trigger is what lets a fork's pull request get a comment. It is dangerous where a workflow
# checks out or runs what the first run left, and this one does neither.
on: # zizmor: ignore[dangerous-triggers]
  workflow_run:
    workflows: [perfgate, perfgate sweep, perfgate baseline]
    types: [in_progress, completed] # a run that starts makes the gate pending

permissions: {}

# No concurrency group: a group drops pending runs, and each of these carries a verdict.
# Both jobs look at the run's path, because any workflow can take one of the names above.
jobs:
  change:
    if: >-
      github.event.workflow_run.path == '.github/workflows/perfgate.yml' &&
      contains(fromJSON('["pull_request", "merge_group"]'), github.event.workflow_run.event)
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      actions: read # the reports
      checks: read # which comments perfgate 0.1.0 wrote
      contents: read # the base's zoo
      pull-requests: write # the comment
      statuses: write # the gate
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          filter: blob:none
          persist-credentials: false
      - uses: ./.github/actions/perfgate # zizmor: ignore[self-repository] actionlint refuses `$/`
        with:
          command: publish

  branch:
    if: >-
      github.event.action != 'in_progress' &&
      startsWith(github.event.workflow_run.path, '.github/workflows/perfgate') &&
      contains(fromJSON('["push", "schedule", "workflow_dispatch"]'), github.event.workflow_run.event)
    runs-on: ubuntu-latest
    timeout-minutes: 30
    permissions:
      actions: read # the reports
      checks: read # which comments perfgate 0.1.0 wrote
      contents: write # the data branch
      issues: write # the sweep's tracking issue
      pull-requests: read # what was accepted before the merge
      statuses: write # the gate
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          filter: blob:none
          persist-credentials: false
      - uses: ./.github/actions/perfgate # zizmor: ignore[self-repository] actionlint refuses `$/`
        with:
          command: publish
