"""The limits on what a zoo may ask for. Each is far above real use; docs/limits.md lists them."""

MAX_ZOO_BYTES = 512 * 1024
MAX_NESTING = 32
MAX_WRITTEN_VALUES = 60_000
# Counted with aliases and defaults filled in, so that a few lines cannot unfold into gigabytes.
MAX_EXPANDED_VALUES = 200_000
MAX_CASES = 10_000
MAX_INPUT_BYTES = 4 * 1024**3
