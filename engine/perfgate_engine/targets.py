"""What a device offers. Passes and generators ask this record, and never for a target's name."""

from dataclasses import dataclass

from perfgate_engine.options import Target


@dataclass(frozen=True)
class Hardware:
    architecture: int = 0
    """A GPU's compute capability, such as 90."""
    processors: int = 0
    """SMs"""
    shared_bytes: int = 0
    """The most shared memory that one block can have."""

    @property
    def runs_kernels(self) -> bool:
        """If not, NumPy evaluates each step, whatever its types and shapes."""
        return self.architecture > 0

    @property
    def overlaps_launches(self) -> bool:
        """Whether a kernel may start early, and wait for the one before it."""
        return self.architecture >= 90

    @property
    def has_warpgroups(self) -> bool:
        """Whether it has wgmma, which is Hopper's alone."""
        return self.architecture == 90


NUMPY = Hardware()
A100 = Hardware(80, 108, 163 << 10)
H100 = Hardware(90, 132, 227 << 10)

PLANNED_FOR = {Target.CPU: NUMPY, Target.CUDA: A100}
"""A plan asks for no more than the oldest card has, so making one needs no device."""
