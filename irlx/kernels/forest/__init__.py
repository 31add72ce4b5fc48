"""The kernels of the forest sampler; `sweep` puts the moves together."""
