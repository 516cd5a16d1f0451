"""Splits as sharded zarr arrays. No other package uses tensorstore."""
