"""Benchmarks, experiments and training."""
