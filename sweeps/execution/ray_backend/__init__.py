"""Jobs as Ray tasks. The only package that imports Ray."""
