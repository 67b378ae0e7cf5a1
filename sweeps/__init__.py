"""Tune a training program that nobody edits."""

__version__ = "0.1.0"
