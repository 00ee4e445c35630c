"""Results on disk, so that an interrupted experiment resumes."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from commzoo.storage import write_whole


def kept(path: Path, compute: Callable[[], Any]) -> Any:
    """What `compute` returned, as JSON holds it. It runs only if no earlier run finished it."""
    if not path.exists():
        start = time.process_time()
        write_whole(path, json.dumps(compute()).encode())
        print(f"{path.stem}: {time.process_time() - start:.0f} CPU seconds", flush=True)
    return json.loads(path.read_text())
