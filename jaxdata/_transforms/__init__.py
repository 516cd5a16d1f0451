"""Random steps on images and batches, and normalizing."""
