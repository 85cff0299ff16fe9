"""Which GPUs torch would find, without loading torch into this process."""

import json
import os
import subprocess
import sys
from functools import cache
from typing import NamedTuple

from recsys_pipeline.hashing.code import library_release

ASK = """
import json
from torch import cuda
found = range(cuda.device_count() if cuda.is_available() else 0)
print(json.dumps([[cuda.get_device_name(n), cuda.mem_get_info(n)[0]] for n in found]))
"""


class Gpu(NamedTuple):
    id: str  # as CUDA_VISIBLE_DEVICES names it
    name: str
    free_memory: int


@cache
def gpus() -> tuple[Gpu, ...]:
    if (library_release("torch") or "+cpu").endswith("+cpu"):
        return ()
    found = json.loads(subprocess.check_output([sys.executable, "-P", "-c", ASK]))
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return tuple(Gpu(visible.split(",")[n] if visible else str(n), *gpu) for n, gpu in enumerate(found))
