"""Puts batches on devices: shardings, hosts, residency, prefetching and state."""
