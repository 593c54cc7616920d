"""Time-frequency contrastive learning on waveforms: `model: tfc`."""
