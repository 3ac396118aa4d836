"""Networks that make images. Their norms span whole images, and they enlarge them."""

from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from benchmarks.cliffs.networks import Built, built, noise


def ddpm_unet() -> Built:
    return built(_UNet, lambda: [torch.randn(4, 3, 128, 128), torch.randn(4, 512)])


def latent_decoder() -> Built:
    """Stable Diffusion's decoder (Rombach et al., 2022), with one block at each size."""

    def create() -> nn.Module:
        layers = [_conv(4, 512), _Residual(512, 512), _Attention(512, heads=1)]
        for wide, narrow in pairwise((512, 512, 256, 128)):
            layers += [nn.Upsample(scale_factor=2), _conv(wide, wide), _Residual(wide, narrow)]
        return nn.Sequential(*layers, _normed_conv(128, 3))

    return built(create, noise(1, 4, 32, 32))


def style_transfer() -> Built:
    return built(_StyleTransfer, noise(1, 3, 720, 1280))


def _conv(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Conv2d(inputs, outputs, 3, stride, 1)


def _normed_conv(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.GroupNorm(32, inputs), nn.SiLU(), _conv(inputs, outputs))


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = _normed_conv(inputs, outputs), _normed_conv(outputs, outputs)
        self.time = nn.Linear(512, outputs)
        self.skip = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)

    def forward(self, x: torch.Tensor, time: torch.Tensor | None = None) -> torch.Tensor:
        y = self.first(x)
        if time is not None:
            y = y + self.time(functional.silu(time))[..., None, None]
        return self.skip(x) + self.second(y)


class _Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads, self.norm = heads, nn.GroupNorm(32, width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        qkv = self.qkv(self.norm(x).flatten(2).mT).unflatten(2, (3, self.heads, -1))
        y = functional.scaled_dot_product_attention(*qkv.permute(2, 0, 3, 1, 4))
        return x + self.out(y.transpose(1, 2).flatten(2)).mT.reshape(x.shape)


class _UNet(nn.Module):
    """Ho et al. (2020), with one block at each size. It takes the time step's embedding."""

    def __init__(self) -> None:
        super().__init__()
        sizes = list(pairwise((128, 128, 256, 512)))
        self.first, self.last = _conv(3, 128), _normed_conv(128, 3)
        self.down = nn.ModuleList(_Residual(narrow, wide) for narrow, wide in sizes)
        self.shrink = nn.ModuleList(_conv(wide, wide, 2) for _, wide in sizes)
        self.middle = _Attention(512, heads=8)
        self.up = nn.ModuleList(_Residual(2 * wide, narrow) for narrow, wide in reversed(sizes))

    def forward(self, image: torch.Tensor, time: torch.Tensor) -> torch.Tensor:
        x, skips = self.first(image), []
        for block, shrink in zip(self.down, self.shrink, strict=True):
            skips.append(block(x, time))
            x = shrink(skips[-1])
        x = self.middle(x)
        for block in self.up:
            x = block(torch.cat([functional.interpolate(x, scale_factor=2), skips.pop()], 1), time)
        return self.last(x)


class _StyleTransfer(nn.Module):
    """Johnson et al. (2016), with instance norms."""

    def __init__(self) -> None:
        super().__init__()

        def conv(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Module:
            return nn.Conv2d(inputs, outputs, size, stride, size // 2, padding_mode="reflect")

        def layer(inputs: int, outputs: int, *window: int) -> nn.Module:
            norm = nn.InstanceNorm2d(outputs, affine=True)
            return nn.Sequential(conv(inputs, outputs, *window), norm, nn.ReLU())

        self.down = nn.Sequential(layer(3, 32, 9), layer(32, 64, 3, 2), layer(64, 128, 3, 2))
        self.blocks = nn.ModuleList(
            nn.Sequential(layer(128, 128), layer(128, 128)[:-1]) for _ in range(5)
        )
        double = nn.Upsample(scale_factor=2)
        self.up = nn.Sequential(double, layer(128, 64), double, layer(64, 32), conv(32, 3, 9))

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        x = self.down(image)
        for block in self.blocks:
            x = x + block(x)
        return self.up(x)
