"""Runs nnproof and its peers over a corpus. Start at `python -m benchmarks.run --help`."""
