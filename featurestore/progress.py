"""How long work says how far it has come."""

from collections.abc import Callable

Progress = Callable[[float, float, str], object]
"""Takes the amount done, the total, and what is being done."""
