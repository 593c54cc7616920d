"""Training runs: their folders, their training, and their use on new recordings."""
