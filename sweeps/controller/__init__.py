"""Runs one sweep: asks the scheduler, launches jobs, takes their events and records them."""
