"""`sampler: auto` for a learning rate: one model of the best rate at every batch size, shared by all groups."""
