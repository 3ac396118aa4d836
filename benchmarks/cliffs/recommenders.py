"""A ranker and a retriever: gathers from large tables, and the best of many scores."""

import torch
from torch import nn
from torch.nn import functional

from benchmarks.cliffs.networks import Built, built, ids

ITEMS = 500_000
FIELDS = 39


def deepfm() -> Built:
    return built(_DeepFM, ids(ITEMS, 8192, FIELDS))


def two_towers() -> Built:
    return built(_TwoTowers, ids(ITEMS, 32, 50))


def _dense(inputs: int, width: int, outputs: int) -> nn.Module:
    hidden = (nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU())
    return nn.Sequential(*hidden, nn.Linear(width, outputs))


class _DeepFM(nn.Module):
    """Guo et al. (2017)."""

    def __init__(self) -> None:
        super().__init__()
        self.weights, self.factors = nn.Embedding(ITEMS, 1), nn.Embedding(ITEMS, 10)
        self.deep = _dense(FIELDS * 10, 400, 1)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        factors = self.factors(features)
        pairs = (factors.sum(1).square() - factors.square().sum(1)).sum(1, keepdim=True) / 2
        return self.weights(features).sum(1) + pairs + self.deep(factors.flatten(1))


class _TwoTowers(nn.Module):
    """Covington et al. (2016): a user's history against every item, and the best 100 scores."""

    def __init__(self) -> None:
        super().__init__()
        self.items, self.user = nn.Embedding(ITEMS, 64), _dense(64, 512, 64)

    def forward(self, history: torch.Tensor) -> torch.Tensor:
        user = functional.normalize(self.user(self.items(history).mean(1)))
        return (user @ self.items.weight.T).topk(100).values
