"""Fixtures for the tests that gate changes to models from the Hugging Face hub."""

from tests.e2e.fixtures import folder, project, scratch

__all__ = ["folder", "project", "scratch"]
