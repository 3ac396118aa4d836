"""A diffusion transformer of FLUX.1's size (23.8 GB in fp16), on a 256 x 256 image and 64 words."""

from pathlib import Path

from perfgate.zoo.recipes.flux import FluxSize, write_flux

_SIZE = FluxSize(double_blocks=19, single_blocks=38, width=3072, head_width=128, side=16, words=64)


def write(path: Path) -> None:
    write_flux(_SIZE, path)
