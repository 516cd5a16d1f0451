"""Datasets: which stored copy a call gets, and immutable views of its rows."""
