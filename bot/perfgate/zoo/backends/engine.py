"""`backend: engine`."""

from perfgate.zoo.backends.spec import BackendSpec


class EngineSpec(BackendSpec):
    """perfgate's own engine."""

    has_plan = True

    @property
    def name(self) -> str:
        return "engine"
