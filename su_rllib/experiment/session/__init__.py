"""The Ray to run on, what fits it, and signals."""
