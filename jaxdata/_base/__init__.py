"""What the data side and the device side share: errors, argument checks, hashing and progress."""
