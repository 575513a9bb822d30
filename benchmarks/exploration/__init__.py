"""`su_explore` from task to task, beside its rivals: `python -m benchmarks.exploration --help`."""
