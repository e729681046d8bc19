"""Every Python that a test starts imports this first, since conftest.py puts it on the path.

Most of them import a million objects, work for a moment and leave. By default the garbage collector
would walk those objects many times on the way in, and again on the way out.
"""

import atexit
import gc

gc.set_threshold(100_000)
atexit.register(gc.freeze)
