"""Backends that come with perfgate, each written as a user would write a `module`."""
