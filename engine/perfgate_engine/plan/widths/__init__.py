"""Which float32 values may be stored in 16 bits: by their range, their use, and the data."""
