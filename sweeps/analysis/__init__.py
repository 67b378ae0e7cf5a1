"""Trials in, findings out. Import the module that you need: the quick ones load no NumPy, SciPy or pandas."""
