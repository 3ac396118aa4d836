"""Seeds a torch network for a case."""

from collections.abc import Callable
from typing import Any

import torch

from perfgate.zoo.recipes import conditioning
from perfgate.zoo.recipes.torch_export import Adapter, calibrate, seeded

Built = tuple[Adapter, list[torch.Tensor]]


def built(
    create: Callable[[], torch.nn.Module],
    draw: Callable[[], list[torch.Tensor]],
    call: Callable[..., tuple[Any, ...]] = lambda network, *inputs: (network(*inputs),),
) -> Built:
    """The network and its inputs. Its batch norms take their statistics from the first of them."""
    module, inputs = Adapter(seeded(create), call), draw()
    if any(isinstance(part, torch.nn.BatchNorm2d) for part in module.modules()):
        calibrate(module, inputs[0][: conditioning.STATISTICS_BATCH])
    return module, inputs


def noise(*shape: int) -> Callable[[], list[torch.Tensor]]:
    return lambda: [torch.randn(shape)]


def ids(count: int, *shape: int) -> Callable[[], list[torch.Tensor]]:
    return lambda: [torch.randint(count, shape)]


def hidden_state(network: Any, x: torch.Tensor) -> tuple[torch.Tensor]:
    return (network(x).last_hidden_state,)


def logits(network: Any, x: torch.Tensor) -> tuple[torch.Tensor]:
    return (network(x).logits,)
