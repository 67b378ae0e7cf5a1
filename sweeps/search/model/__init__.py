"""The model behind `sampler: auto` and `pruner: auto`: what any setting, begun or not, will reach by its end."""
