"""Where runs and pinned baselines are kept: a folder or a git branch (docs/baselines.md)."""

from perfgate.store.baselines import (
    StoredCase,
    last_sweep,
    latest_cases,
    lost_pins,
    pinned_cases,
    previous_sweep,
    recent_cases,
)
from perfgate.store.store import Store, open_store
