"""The parts of benchmark-mpi.py."""
