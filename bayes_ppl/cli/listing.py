"""List the built-in examples."""

from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's arguments: it has none."""


def run(args: Namespace) -> int:
    """Print the right examples, then the broken ones."""
    from bayes_ppl.catalogue.builtin import catalogue
    from bayes_ppl.cli.terminal import Terminal

    cases, out = catalogue().values(), Terminal()
    out.table(["example", "story"], [(c.name, c.summary) for c in cases if not c.broken])
    out.table(
        ["broken on purpose", "must get", "mistake"],
        [(c.name, c.verdict, c.summary) for c in cases if c.broken],
    )
    out.say("`bayes-ppl show NAME` explains one, and `bayes-ppl check NAME` runs it.")
    return 0
