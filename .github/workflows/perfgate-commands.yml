# Answers `/perfgate rerun` and `/perfgate accept SHA REASON`. perfgate checks for write access.
name: perfgate commands

# The trigger is dangerous where a workflow runs a pull request's code, or puts the comment's text
# into a script. This one runs the default branch's code, and only perfgate reads the text.
on:
  issue_comment: # zizmor: ignore[dangerous-triggers]
    types: [created]

permissions: {}

jobs:
  answer:
    if: github.event.issue.pull_request && startsWith(github.event.comment.body, '/perfgate')
    runs-on: ubuntu-latest
    timeout-minutes: 360 # it waits for a re-run
    permissions:
      actions: write # the re-run, and its reports
      checks: read # which comments perfgate 0.1.0 wrote
      contents: read # the base's zoo
      pull-requests: write # the comment and the reaction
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
