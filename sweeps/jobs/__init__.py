"""A trial's parameters as a command, an environment and files."""
