"""Names ONNX Runtime's execution providers, and notices when their work falls to the CPU."""

from collections.abc import Mapping, Sequence
from typing import Any

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
TENSORRT = "TensorrtExecutionProvider"
# Providers whose outputs can stay on the card. Any other's are copied back in each run.
ON_CUDA = (CUDA, TENSORRT)

_CUDA_GRAPH_OPTIONS = ("enable_cuda_graph", "trt_cuda_graph_enable")
# Every provider leaves arithmetic on shapes to the CPU. Its results are a few numbers long.
_SHAPE_BYTES = 1024
_ALLOW = "to measure it anyway, set `options: {cpu_fallback: true}`"


class ProviderError(RuntimeError):
    """The model would not run where the zoo says."""


def find_provider(name: str, available: Sequence[str]) -> str:
    """The full name for a name such as `cuda`."""
    for provider in available:
        if _short(provider) == _short(name):
            return provider
    raise ProviderError(
        f"this onnxruntime has no provider {name}, only {', '.join(available)}; correct the name, "
        "or set `python` to an interpreter with a build that has it, such as onnxruntime-gpu"
    )


def provider_chain(
    provider: str, options: Mapping[str, Any], available: Sequence[str], *, tf32: bool
) -> list[tuple[str, dict[str, Any]]]:
    """The providers that a session is given, in their order, each with its options.

    CUDA's rounds float32 products to TF32 unless it is told not to. TensorRT's counts on CUDA's
    for the nodes that it does not take.
    """
    on_cuda = {} if tf32 else {"use_tf32": 0}
    if provider == CUDA:
        return [(CUDA, on_cuda | dict(options))]
    if provider == TENSORRT and CUDA in available:
        card = {"device_id": options.get("device_id", 0)}
        return [(TENSORRT, dict(options)), (CUDA, on_cuda | card)]
    return [(provider, dict(options))]


def has_cuda_graph(options: Mapping[str, Any]) -> bool:
    return any(str(options.get(name)).lower() in ("1", "true") for name in _CUDA_GRAPH_OPTIONS)


def without_cuda_graph(options: Mapping[str, Any]) -> dict[str, Any]:
    """For a profile by node: the replay of a graph is one event."""
    return {name: value for name, value in options.items() if name not in _CUDA_GRAPH_OPTIONS}


def refuse_cpu_work(provider: str, events: Sequence[Mapping[str, Any]]) -> None:
    """Raise ProviderError if the profile of one run shows real work on the CPU."""
    nodes = [event["args"] for event in events if "provider" in event.get("args", {})]
    on_cpu = [node for node in nodes if node["provider"] == CPU]
    if nodes and len(on_cpu) == len(nodes):
        raise ProviderError(f"{provider} took no node, so all would run on the CPU; {_ALLOW}")
    large = {node["op_name"] for node in on_cpu if int(node.get("output_size", 0)) > _SHAPE_BYTES}
    if large:
        raise ProviderError(f"{provider} leaves {', '.join(sorted(large))} to the CPU; {_ALLOW}")


def _short(name: str) -> str:
    return name.strip().lower().removesuffix("executionprovider")
