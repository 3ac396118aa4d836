"""A mutation test of the gate: plant proved faults and harmless changes, and check each one."""
