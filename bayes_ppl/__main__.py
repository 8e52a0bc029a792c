"""``python -m bayes_ppl``, the same as ``bayes-ppl``."""

from bayes_ppl.cli.main import entry

if __name__ == "__main__":
    entry()
