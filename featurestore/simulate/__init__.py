"""Simulated mouse pups, for the demo, tests and benchmarks."""

from featurestore.simulate.cohort import write_cohort
from featurestore.simulate.recording import pup, pup_blocks

__all__ = ["pup", "pup_blocks", "write_cohort"]
