"""Numba kernels for the CPU, and the autograd operations that call them."""
