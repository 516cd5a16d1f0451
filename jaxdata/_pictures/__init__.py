"""From one image file to its pixels: decoding, orientation and resizing."""
