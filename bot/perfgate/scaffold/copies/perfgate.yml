# Where perfgate's workflows run models (perfgate's docs/runners.md).
# A pull request is held to its base's copy, so an edit here counts once it is merged.
runners:
  - {name: cpu, labels: [ubuntu-latest]}
  # GitHub's hosted GPU is a Tesla T4, and perfgate's engine needs an Ampere card or newer.
  # - {name: gpu, labels: [self-hosted, gpu], target: cuda}

# A change to such files alone is not measured, unless a zoo names them.
ignore_paths: ["*.md", "docs/*", "LICENSE*"]

# With true, a result that needs a look is red until a maintainer accepts it.
strict: false
