"""The errors that bayes-ppl raises."""


class BayesError(ValueError):
    """Input that bayes-ppl cannot use. The message names the cause and the fix."""


class NotAPartitionError(BayesError):
    """Probabilities that do not add up to one."""


class ImpossibleEvidenceError(BayesError):
    """An observation of probability zero, after which no posterior exists."""


class IntractableError(BayesError):
    """A posterior that `exact` cannot compute to its stated accuracy."""
