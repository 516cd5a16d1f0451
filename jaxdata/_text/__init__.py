"""Arguments written as text, for flags, config files and the command line."""
