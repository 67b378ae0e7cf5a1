"""The ways in which projects lay out their variants, each read into a `Config`."""
