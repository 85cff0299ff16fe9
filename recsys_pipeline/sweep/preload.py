"""What the template of the workers runs, once."""

import gc
import signal

signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's, during the slow imports too
gc.disable()

from recsys_pipeline.sweep.worker import warm_up  # noqa: E402

warm_up("numpy")
gc.freeze()  # the collector would write to these objects, and each fork would get its own copy
gc.enable()
