"""The build: survey the audio, plan what is missing, compute it, and record it."""
