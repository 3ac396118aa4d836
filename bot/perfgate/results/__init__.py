"""Results that were measured elsewhere, read from files and joined into one run to be judged."""
