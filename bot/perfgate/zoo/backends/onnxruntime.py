"""`backend: onnxruntime`."""

from collections.abc import Iterator, Mapping

from perfgate.zoo.backends.spec import BackendSpec, Options
from perfgate.zoo.precision import Precision

_ON_CUDA = ("cuda", "tensorrt")


class OnnxRuntimeSpec(BackendSpec):
    """ONNX Runtime, on the provider that the options name. It converts no file by itself."""

    computes_references = True

    @property
    def name(self) -> str:
        return "onnxruntime"

    @property
    def package(self) -> str:
        return "onnxruntime"

    def device_for(self, options: Options) -> str | None:
        return None if _provider(options) == "cpu" else str(options["provider"])

    def ignores_gpu(self, options: Options) -> str | None:
        return "the zoo names no provider" if _provider(options) == "cpu" else None

    def keeps_to_card(self, options: Options) -> bool:
        return _provider(options) in _ON_CUDA and not options.get("cpu_fallback")

    def device_id(self, options: Options) -> int | None:
        given = options.get("provider_options") if _provider(options) in _ON_CUDA else None
        number = str(given.get("device_id")).strip() if isinstance(given, Mapping) else ""
        return int(number) if number.isdecimal() else None

    def computes_in(self, precision: Precision, options: Options) -> Precision:
        if precision is Precision.FP32:
            return precision
        return {"cpu": Precision.FP32, "cuda": Precision.TF32}.get(_provider(options), precision)

    def told_precision(self, precision: Precision, options: Options) -> bool:
        """Only whether to keep off TF32."""
        return _provider(options) != "cpu" and precision is Precision.FP32

    def how_to_tell(self, name: str) -> str:
        return "ONNX Runtime runs the file as it is, so give each precision its own `source`"

    def idle_keys(self, options: Options) -> Iterator[tuple[str, str]]:
        yield from super().idle_keys(options)
        if "provider" not in options:
            for name in ("provider_options", "cpu_fallback"):
                yield f"options.{name}", "remove it, or name the `provider` that it is for"


def _provider(options: Options) -> str:
    return str(options.get("provider") or "cpu").strip().lower().removesuffix("executionprovider")
