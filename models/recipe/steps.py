"""Where the recipe reads and writes, and how a step that was finished is not done again."""

import hashlib
import os
import pickle
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast

MODELS = Path(__file__).resolve().parent.parent
DATA = Path(os.environ.get("ENN_DATA", "../shared/data"))
BACKBONE = Path(os.environ.get("ENN_BACKBONE", "target/backbone"))
WORK = Path(os.environ.get("ENN_WORK", "target/model"))

Result = TypeVar("Result")


def path_for(name: str, inputs: object) -> Path:
    """A file's name holds a hash of all that decides its content, so none is ever stale."""
    WORK.mkdir(parents=True, exist_ok=True)
    return WORK / f"{name}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]}"


def save(path: Path, result: object) -> None:
    """Writes by a rename, so that an interrupted run leaves no part of a file."""
    draft = path.with_suffix(".new")
    draft.write_bytes(pickle.dumps(result))
    draft.replace(path)


def kept(name: str, inputs: object, compute: Callable[[], Result]) -> Result:
    path = path_for(name, inputs)
    if not path.exists():
        started = time.process_time()
        save(path, compute())
        print(f"{name}: {time.process_time() - started:.0f} s of CPU", file=sys.stderr)
    return cast(Result, pickle.loads(path.read_bytes()))
