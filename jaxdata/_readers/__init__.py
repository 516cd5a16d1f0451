"""One module per file format: a byte stream in, arrays or blocks of NumPy rows out."""
