"""Where ``bayes-ppl check FILE`` meets the exercises."""

from pathlib import Path

from bayes_ppl.catalogue.results import Result
from bayes_ppl.learn.library import exercise_in


def graded(path: Path) -> Result | None:
    """Grade a file that answers an exercise. Return None for any other file."""
    if (exercise := exercise_in(path)) is None:
        return None
    from bayes_ppl.learn.grading import grade  # imports PyMC

    story = f"{exercise.title}\n\n{exercise.story}"
    return Result(exercise.name, grade(path, exercise), summary=exercise.title, story=story)
