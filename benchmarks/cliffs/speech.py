"""Recognisers, vocoders and a separator."""

import torch
import transformers as hf
from torch import nn

from benchmarks.cliffs.networks import Built, built, hidden_state, noise

SAMPLES = 16_000
"""In a second."""


def wav2vec2() -> Built:
    config = hf.Wav2Vec2Config(num_hidden_layers=4)
    return built(lambda: hf.Wav2Vec2Model(config), noise(4, 10 * SAMPLES), hidden_state)


def conformer() -> Built:
    """w2v-BERT 2.0, on ten seconds of filter banks."""
    config = hf.Wav2Vec2BertConfig(num_hidden_layers=2)
    return built(lambda: hf.Wav2Vec2BertModel(config), noise(4, 500, 160), hidden_state)


def hifi_gan() -> Built:
    config = hf.SpeechT5HifiGanConfig(normalize_before=False)
    return built(lambda: _unit_gain(hf.SpeechT5HifiGan(config)), noise(2, 400, 80))


def dac_decoder() -> Built:
    return built(lambda: _unit_gain(hf.DacModel(hf.DacConfig()).decoder), noise(1, 1024, 100))


def conv_tasnet() -> Built:
    return built(_ConvTasNet, noise(2, 1, 2 * SAMPLES))


def _unit_gain(network: nn.Module) -> nn.Module:
    """With the library's small weights, the signal would fade below what fp16 holds."""
    for part in network.modules():
        if isinstance(part, nn.Conv1d | nn.ConvTranspose1d):
            part.reset_parameters()
    return network


class _ConvTasNet(nn.Module):
    """Luo and Mesgarani (2019), with one repeat of eight blocks. Each norm spans a whole clip."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Conv1d(1, 512, 16, 8, bias=False)
        self.narrow = nn.Sequential(nn.GroupNorm(1, 512), nn.Conv1d(512, 128, 1))
        self.blocks = nn.ModuleList(
            nn.Sequential(
                *(nn.Conv1d(128, 512, 1), nn.PReLU(), nn.GroupNorm(1, 512)),
                nn.Conv1d(512, 512, 3, padding=2**n, dilation=2**n, groups=512),
                *(nn.PReLU(), nn.GroupNorm(1, 512), nn.Conv1d(512, 128, 1)),
            )
            for n in range(8)
        )
        self.masks = nn.Sequential(nn.PReLU(), nn.Conv1d(128, 2 * 512, 1), nn.Sigmoid())
        self.decoder = nn.ConvTranspose1d(512, 1, 16, 8, bias=False)

    def forward(self, mixture: torch.Tensor) -> torch.Tensor:
        basis = self.encoder(mixture)
        x = self.narrow(basis)
        for block in self.blocks:
            x = x + block(x)
        sources = self.masks(x).unflatten(1, (2, 512)) * basis[:, None]
        return self.decoder(sources.flatten(0, 1))
