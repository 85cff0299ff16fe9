"""Which device torch would use, found out without loading torch into this process."""

import subprocess
import sys
from functools import cache

from recsys_pipeline.store.code import library_release

ASK = "import torch; print(torch.cuda.get_device_name() if torch.cuda.is_available() else 'cpu')"


@cache
def torch_device() -> str:
    """The GPU's name, or `cpu`."""
    if (library_release("torch") or "+cpu").endswith("+cpu"):
        return "cpu"
    return subprocess.check_output([sys.executable, "-P", "-c", ASK], text=True).strip()
