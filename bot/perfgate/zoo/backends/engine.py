"""`backend: engine`."""

from perfgate.zoo.backends.spec import BackendSpec, Options


class EngineSpec(BackendSpec):
    """perfgate's own engine."""

    has_plan = True

    @property
    def name(self) -> str:
        return "engine"

    def keeps_to_card(self, options: Options) -> bool:
        return True
