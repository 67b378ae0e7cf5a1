"""Short trial runs that test a sweep before it starts."""
