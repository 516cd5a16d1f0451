"""Pure functions from a step number to rows, and from uint8 rows to a batch."""
