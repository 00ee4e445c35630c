import os

# Each pytest worker has one core. Several threads that spin in each would starve the others.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
