"""Redraw the course's figures by running its lessons: python docs/course/make_figures.py

A figure is whatever the name ``ax`` holds where a lesson shows the image.
"""

import doctest
import re
import sys
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

COURSE = Path(__file__).parent
PIECE = re.compile(r"^```python\n(.*?)^```|^!\[[^\n]*\]\((figures/[^)]+)\)", re.M | re.S)


def draw(lesson: Path, folder: Path) -> None:
    """Run a lesson as far as its last figure, and save its figures under `folder`."""
    names: dict[str, Any] = {}
    pending = []
    for code, image in PIECE.findall(lesson.read_text("utf-8")):
        pending.append(doctest.script_from_examples(code) if code.startswith(">>>") else code)
        if image:
            exec("\n".join(pending), names)
            pending.clear()
            (folder / image).parent.mkdir(parents=True, exist_ok=True)
            figure = names.pop("ax").figure
            figure.savefig(folder / image, dpi=110, metadata={"Software": None})
            plt.close(figure)


if __name__ == "__main__":
    for each in sorted(COURSE.glob("[0-9]*.md")):
        draw(each, Path(sys.argv[1]) if len(sys.argv) > 1 else COURSE)
