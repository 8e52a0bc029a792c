"""Write a file whole or not at all."""

import os
import shutil
from pathlib import Path
from uuid import uuid4


def write_whole(path: Path, text: str) -> None:
    """Replace a file's text, keeping its permissions and any link to it, or raise `OSError`."""
    target = path.resolve()
    draft = target.with_name(f".{uuid4().hex}.tmp")
    file = draft.open("xb")
    try:
        with file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
