"""One module a command. Each imports what is slow inside its function, so that `sweep --help` starts at once."""
