"""Hydra's configs, read without importing Hydra."""
