"""Seeds a torch network and exports it to ONNX with a free batch."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from onnxscript.ir.passes.common import ClearMetadataAndDocStringPass

from perfgate.zoo.recipes import conditioning

_OPSET = 20
# The exporter takes a dimension of 1 for a constant.
EXAMPLE_BATCH = 2
_JITTER_STD = 0.02


class Adapter(torch.nn.Module):  # type: ignore[misc]
    """A network with the ONNX model's signature: tensors in order, a tuple of tensors back."""

    def __init__(self, network: torch.nn.Module, call: Callable[..., tuple[Any, ...]]) -> None:
        super().__init__()
        self.network = network
        self.call = call
        self.eval()

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return self.call(self.network, *inputs)


def seeded(create: Callable[[], torch.nn.Module]) -> torch.nn.Module:
    """Create a network from a fixed seed, and leave no weight at a neutral 0 or 1.

    An engine that dropped a bias of zeros would pass, and the exporter would drop it first.
    """
    torch.manual_seed(0)
    network = create().eval().requires_grad_(False)
    for weight in network.parameters():
        if weight.min() == weight.max():
            weight += torch.randn_like(weight) * _JITTER_STD
    return network


def calibrate(network: torch.nn.Module, noise: torch.Tensor) -> Any:
    """Seed each batch norm's gain and shift, take its statistics, and return the output."""
    for norm in network.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            norm.weight.uniform_(*conditioning.GAIN_RANGE)
            norm.bias.normal_(conditioning.SHIFT_MEAN, conditioning.SHIFT_STD)
            norm.momentum = 1.0
            norm.train()
    output = network(noise)
    network.eval()
    return output


def classifier(create: Callable[[], torch.nn.Module], image_size: int) -> Adapter:
    """Seed and calibrate a CNN that maps square images to logits."""
    network = seeded(create)
    logits = calibrate(network, images(image_size, conditioning.STATISTICS_BATCH))
    *_, last_bias = network.parameters()
    last_bias -= torch.from_numpy(conditioning.excess_mean(logits.numpy()))
    return Adapter(network, lambda network, image: (network(image),))


def images(size: int, batch: int = EXAMPLE_BATCH) -> torch.Tensor:
    return torch.randn(batch, 3, size, size)


def tokens(length: int) -> torch.Tensor:
    return torch.ones(EXAMPLE_BATCH, length, dtype=torch.int64)


def export(
    module: Adapter, examples: Mapping[str, torch.Tensor], outputs: Sequence[str], path: Path
) -> None:
    """Save a module as one ONNX file. `examples` names the inputs and fixes all but their batch."""
    batch = torch.export.Dim("batch")
    program = torch.onnx.export(
        module,
        tuple(examples.values()),
        input_names=list(examples),
        output_names=list(outputs),
        dynamic_shapes=(tuple({0: batch} for _ in examples),),
        opset_version=_OPSET,
        dynamo=True,
        verbose=False,
    )
    # Each node carries a stack trace, whose paths would differ from machine to machine.
    ClearMetadataAndDocStringPass()(program.model)
    program.save(path, external_data=False)


def classifier_recipe(
    create: Callable[[], torch.nn.Module], image_size: int
) -> tuple[Callable[[], Adapter], Callable[[Path], None]]:
    """The `module` and the `write` of a recipe for a `classifier`."""
    module = partial(classifier, create, image_size)
    return module, lambda path: export(module(), {"image": images(image_size)}, ["logits"], path)
