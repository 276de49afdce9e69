"""Timings of every command, operator and documented library call."""

import os

# These must be set before numpy and PyTorch are imported.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["OMP_NUM_THREADS"] = "1"
