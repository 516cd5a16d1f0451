"""The one pure function from uint8 rows to a batch."""
