"""The store: immutable Zarr entries, and the references that name the ones in use."""
