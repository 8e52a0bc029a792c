"""Check several examples: in this process, or built-in ones side by side in workers."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from bayes_ppl.catalogue.builtin import find, load
from bayes_ppl.catalogue.files import inside, read_file
from bayes_ppl.catalogue.results import Result, check_case
from bayes_ppl.errors import BayesError

Target: TypeAlias = str | Path  # a built-in example's name, or a user's file
Extra: TypeAlias = Callable[[Result], Any] | None


def read_target(text: str) -> Target:
    """Return the built-in example or the file that an argument means."""
    path = Path(text)
    if not path.suffix and path.name == text:
        try:
            return find(text).name
        except BayesError:
            if os.path.isfile(f"{text}.py"):
                raise BayesError(f"There is no example {text!r}. Did you mean {text}.py?") from None
            if not os.path.exists(text):
                raise
    if os.path.isdir(path):
        raise BayesError(f"{text} is a folder. Name the files in it, as in {path / '*.py'}.")
    if not os.path.isfile(path):
        raise BayesError(f"There is no file {text}.")
    if path.suffix.lower() != ".py":
        raise BayesError(f"{text} is not a Python file: its name must end in .py.")
    return path


def check_target(target: Target, options: Mapping[str, Any], extra: Extra = None) -> list[Result]:
    """Check one built-in example, or every example of a file.

    `extra` sees each result while its report still has the draws, and what it returns is kept as
    `Result.extra`. To reach a worker, it must be a module's top-level function.
    """
    with prints_diverted():
        if isinstance(target, str):
            results = [check_case(load(target), **options)]
        else:
            with inside(target):
                results = [check_case(case, **options) for case in read_file(target)]
        return [replace(r, extra=extra(r) if extra else None).without_draws() for r in results]


def check_in_workers(
    names: Sequence[Target], options: Mapping[str, Any], workers: int, extra: Extra = None
) -> Generator[list[Result], None, None]:
    """Yield `check_target` of each name, in order. Closing the generator ends the workers."""
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start_worker)
    try:
        # Workers inherit this, so Ctrl-C reaches only the process that can stop cleanly.
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        try:
            futures = [pool.submit(check_target, name, options, extra) for name in names]
        finally:
            signal.signal(signal.SIGINT, handler)
        for future in futures:
            yield future.result()
    finally:
        for worker in set(multiprocessing.active_children()) - others:
            worker.terminate()
        pool.shutdown()


def _start_worker() -> None:
    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(variable, "1")


@contextmanager
def prints_diverted() -> Iterator[None]:
    """Send what a model prints to standard error, from Python, C or a subprocess alike."""
    sys.stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(original, 1)
        os.close(original)
