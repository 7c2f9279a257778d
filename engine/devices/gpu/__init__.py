"""The `cuda` and `opencl` devices, and the kernels, lowering and passes that they share."""
