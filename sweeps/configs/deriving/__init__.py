"""From variants to a search space."""
