"""The fast scalogram. Only `cpu` and `cuda`, the inner kernels, differ between devices."""
