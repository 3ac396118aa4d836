from tests.e2e.fixtures import folder, project, scratch

__all__ = ["folder", "project", "scratch"]
