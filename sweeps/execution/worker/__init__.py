"""Runs one job on one node, whatever the back end."""
