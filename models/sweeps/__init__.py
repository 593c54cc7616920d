"""Sweeps: one experiment under many settings, on the same subjects, and their leaderboard."""

from models.sweeps.leaderboard import Leaderboard
from models.sweeps.sweep import run_sweep

__all__ = ["Leaderboard", "run_sweep"]
