import os

# Before NumPy is imported. The tests already fill the cores, and BLAS's idle threads spin.
for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(name, "1")
