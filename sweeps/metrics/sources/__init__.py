"""Metric files, read whole or followed as they grow."""
