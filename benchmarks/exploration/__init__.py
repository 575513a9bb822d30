"""The published comparisons of exploration: `python -m benchmarks.exploration --help`."""
