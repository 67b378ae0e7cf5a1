"""The resolved sweep: its space, its expressions, and which trial is the best."""
