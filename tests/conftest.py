import gc
import os
import signal

# One thread each, since the tests run in as many processes as there are cores.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

# A shell starts a background job with Ctrl-C ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)

gc.set_threshold(100_000)  # importing and compiling make many objects and little garbage


def pytest_collection_finish():
    gc.freeze()  # or each collection would pass over all of torch's objects
