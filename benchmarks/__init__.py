"""Benchmarks beside the peers. Start them with scripts/benchmark.py."""
