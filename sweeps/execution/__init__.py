"""Where jobs run: a back end places them, and a worker runs each one."""
