"""Processes, the GPU and the state of the machine."""
