import gc
import os

# Tests run side by side on small data, where a library's idle threads only spin on the other tests' cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
gc.set_threshold(50_000, 20, 20)  # as the command has it
