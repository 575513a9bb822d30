"""A file in, checked trials out."""
