"""The catalog: a lab's features, datasets and experiments, as validated settings."""
