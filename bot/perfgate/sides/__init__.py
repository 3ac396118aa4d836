"""Base and head: git, builds, and each side's zoo."""
