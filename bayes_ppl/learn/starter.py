"""Write the file in which a learner answers an exercise."""

import textwrap
from pathlib import Path

from bayes_ppl.errors import BayesError
from bayes_ppl.learn.library import MARKER, Exercise

_WIDTH = 79

_FILE = '''\
"""{title}

{story}

{task}

    bayes-ppl check THIS_FILE.py

Use the function's arguments, not their values: your model is graded on other
numbers too. It need not call pm.sample. If you are stuck:

    bayes-ppl learn {name} --hint
    bayes-ppl learn {name} --solution
"""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

{marker} = "{name}"  # keep this line: it names the exercise


{function}


if __name__ == "__main__":
    print("To have this graded, type in a terminal: bayes-ppl check THIS_FILE.py")
'''


def model_source(exercise: Exercise, body: str) -> str:
    """Return the function ``model``, with `body` as the inside of its ``with`` block.

    >>> from bayes_ppl.learn.library import find_exercise
    >>> print(model_source(find_exercise("canoes"), "pass"))
    def model(
        most=12,
        seen=[3, 7, 2],
    ):
        with pm.Model() as m:
            pass
        return m
    """
    arguments = "".join(f"    {name}={value!r},\n" for name, value in exercise.numbers.items())
    inside = textwrap.indent(body.strip("\n"), " " * 8)
    return f"def model(\n{arguments}):\n    with pm.Model() as m:\n{inside}\n    return m"


def file_source(exercise: Exercise, body: str) -> str:
    """Return a learner's whole file: the story, the instructions and `model_source`."""
    paragraphs = exercise.story.split("\n\n")
    task = "Correct" if exercise.find_the_bug else "Complete"
    return _FILE.format(
        name=exercise.name,
        title=exercise.title,
        story="\n\n".join(textwrap.fill(p, _WIDTH, break_on_hyphens=False) for p in paragraphs),
        task=f"{task} the function `model` below, save the file, and have it graded:",
        marker=MARKER,
        function=model_source(exercise, body),
    )


def write_starter(exercise: Exercise, path: Path) -> None:
    """Create the starter file. Anything already at `path` is left alone, with a `BayesError`."""
    if path.suffix != ".py":
        raise BayesError(f"The file's name must end in .py, as in {exercise.name}_2.py.")
    source = file_source(exercise, exercise.starter)
    try:
        file = path.open("x", encoding="utf-8")
        try:
            with file:
                file.write(source.replace("THIS_FILE.py", _shown(path)))
        except BaseException:
            path.unlink()  # half a starter would stand in the way of the next try
            raise
    except FileExistsError:
        raise BayesError(
            f"{path} already exists, and was left as it is. `bayes-ppl check` grades it. For a "
            f"fresh starter: bayes-ppl learn {exercise.name} --output NEW_NAME.py"
        ) from None
    except OSError as error:
        raise BayesError(f"Cannot write {path}: {error.strerror}.") from None


def _shown(path: Path) -> str:
    """The file's name, if it can stand as it is in a docstring and in a command."""
    return path.name if path.stem.replace("-", "_").isidentifier() else "THIS_FILE.py"
