"""Files in folders and archives, their names, limits and downloads. It knows no format."""
