"""Slowdowns that are planted in the engine on a GPU, and the search for their causes."""
