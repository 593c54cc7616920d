"""Fourier transforms of 8 or 16 frames at once, one in each lane of the processor's vectors."""
