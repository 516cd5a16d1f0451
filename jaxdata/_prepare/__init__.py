"""Converts a planned source to a stored copy, and decides which copy a call gets."""
