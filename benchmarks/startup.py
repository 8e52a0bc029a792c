"""How long the light commands take, beside importing PyMC. Each time includes starting Python."""

import subprocess
import sys
from functools import partial

from timing import best_of, print_table, seconds

COMMANDS = {
    "import pymc": ["-c", "import pymc"],
    "import bayes_ppl": ["-c", "import bayes_ppl"],
    "a first Discrete": ["-c", "import bayes_ppl; bayes_ppl.Discrete({0: 1})"],
    "bayes-ppl --help": ["-m", "bayes_ppl", "--help"],
    "bayes-ppl list": ["-m", "bayes_ppl", "list"],
    "bayes-ppl show factory": ["-m", "bayes_ppl", "show", "factory"],
}


def main() -> None:
    run = partial(subprocess.run, check=True, capture_output=True)
    times = {
        name: best_of(partial(run, [sys.executable, *arguments]), repeat=3)
        for name, arguments in COMMANDS.items()
    }
    rows = [(name, seconds(t), f"{times['import pymc'] / t:.1f}x") for name, t in times.items()]
    print_table("Start-up", ["command", "time", "quicker than importing PyMC"], rows)


if __name__ == "__main__":
    main()
