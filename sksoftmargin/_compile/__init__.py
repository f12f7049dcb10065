"""How kernels are compiled and run: numba, vectors and threads."""
