"""Random augmentations on images and batches, and normalizing."""
