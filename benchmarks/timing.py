"""Time functions and processes, and print the results as Markdown tables."""

import os
import platform
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import Any


def one_thread() -> None:
    """Hold numerical libraries to one thread. Call it before importing them."""
    for library in ("OMP", "OPENBLAS", "MKL", "NUMBA"):
        os.environ[f"{library}_NUM_THREADS"] = "1"


def best_of(
    function: Callable[..., Any], repeat: int = 5, setup: Callable[[], Any] | None = None
) -> float:
    """Return the least time of several calls. Each is given a fresh, untimed `setup()`, if any."""
    times = []
    for _ in range(repeat):
        arguments = (setup(),) if setup else ()
        start = time.perf_counter()
        function(*arguments)
        times.append(time.perf_counter() - start)
    return min(times)


def run_process(argv: Sequence[str]) -> tuple[float, int]:
    """Run a command; return its time and the peak resident bytes of it and its children."""
    import psutil

    start, peak = time.perf_counter(), 0
    with psutil.Popen(argv, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
                process.wait(timeout=0.1)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, argv)
    return time.perf_counter() - start, peak


def seconds(duration: float) -> str:
    """Write a time in the unit that suits it."""
    return f"{duration:.1f} s" if duration >= 0.9995 else f"{duration * 1e3:.3g} ms"


def megabytes(size: float) -> str:
    """Write a number of bytes."""
    return f"{size / 1e6:,.0f} MB"


def machine() -> str:
    """Describe where the figures were measured."""
    return (
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, "
        f"Python {platform.python_version()}, PyMC {version('pymc')}"
    )


def print_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a titled table, ready to paste into the docs."""
    print(f"\n## {title}\n\n{machine()}\n")
    for row in [headings, ["---"] * len(headings), *rows]:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
