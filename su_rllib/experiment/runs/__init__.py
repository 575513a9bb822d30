"""The results folder: its records, and which trials start or continue."""
