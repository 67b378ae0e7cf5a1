"""The records that every part shares. Standard library only."""
