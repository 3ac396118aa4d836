"""The attention kernels: one on warps for every card, and one on Hopper's warpgroups."""
