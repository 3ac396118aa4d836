"""`backend: engine`."""

from perfgate.zoo.backends.spec import BackendSpec


class EngineSpec(BackendSpec):
    """perfgate's own engine."""

    @property
    def name(self) -> str:
        return "engine"

    @property
    def has_plan(self) -> bool:
        return True
