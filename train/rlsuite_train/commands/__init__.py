"""One module for each command. Heavy imports stay inside functions, for a quick `--help`."""
