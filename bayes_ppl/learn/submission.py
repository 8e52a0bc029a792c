"""Run a learner's file, and put whatever goes wrong in terms of their own lines."""

import ast
import inspect
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import pymc as pm

from bayes_ppl.catalogue.files import inside, run_file
from bayes_ppl.errors import BayesError
from bayes_ppl.learn.library import Exercise
from bayes_ppl.learn.starter import model_source

# Part of an error that beginners meet, and its usual cure. PyTensor's own advice here, to call
# `.astype`, does not help.
_INDEXING = "To index a list or an array by a PyMC variable, write pt.as_tensor(values)[variable]."
_TIPS = {
    "cannot be converted to Python integer": _INDEXING,
    "only integers, slices": _INDEXING,
    "cannot be converted to Python boolean": (
        "A PyMC variable has no value yet, so `if`, `and`, `or` and `not` cannot use it. "
        "Write pm.math.switch(condition, a, b)."
    ),
    "cannot be converted to Python float": (
        "A PyMC variable has no value yet. Use PyMC's functions on it, such as pm.math.exp."
    ),
    "Cannot cast True or False": "For a PyMC variable, write pm.math.eq(a, b) in place of a == b.",
    "No model on context stack": "Indent the line, so that it is inside `with pm.Model() as m:`.",
    "positional argument: 'name'": 'Give the variable a name first, as in pm.Bernoulli("x", p=p).',
    "already exists": 'Each variable needs a name of its own. In a loop, use f"name_{i}".',
    "and 'list'": "For arithmetic on a whole list, make it an array first: np.array(values).",
    "IndentationError": "Lines in the `with` block must all start in the same column.",
    "TabError": "Indent with spaces, as the starter does, and not with tabs.",
}


class Submission:
    """The function ``model`` of a learner's file. `untouched` says if it is the starter's."""

    def __init__(self, path: Path, exercise: Exercise) -> None:
        self._path = path
        with self._pointing():
            self._function: Any = vars(run_file(path)).get("model")
            if isinstance(self._function, pm.Model) or not callable(self._function):
                raise BayesError(
                    "There is no function `model`. Keep the starter's `def model(...):` and build "
                    "the model inside it, so that it can be graded on other numbers too."
                )
        starter = model_source(exercise, exercise.starter)
        self.untouched = _body_of_model(path.read_bytes()) == _body_of_model(starter)

    def build(self, numbers: Mapping[str, Any]) -> pm.Model:
        """Call ``model`` with those of the numbers that it takes."""
        signature = inspect.signature(self._function)
        takes_all = any(each.kind == each.VAR_KEYWORD for each in signature.parameters.values())
        given = {key: x for key, x in numbers.items() if takes_all or key in signature.parameters}
        with self._pointing():
            try:
                signature.bind(**given)
            except TypeError as error:
                raise BayesError(
                    f"`model` is {error}. Keep the starter's arguments: {', '.join(numbers)}."
                ) from None
            model = self._function(**deepcopy(given))
            if not isinstance(model, pm.Model):
                raise BayesError(
                    "The function `model` does not return a model. Its last line must be "
                    "`return m`, where `m` comes from `with pm.Model() as m:`."
                )
        return model

    @contextmanager
    def _pointing(self) -> Iterator[None]:
        try:
            with inside(self._path):
                yield
        except BayesError as error:
            cause = f"{type(error.__cause__).__name__}: {error.__cause__}"
            if tip := next((tip for part, tip in _TIPS.items() if part in cause), None):
                raise BayesError(f"{error}\nTip: {tip}") from error
            raise


def _body_of_model(source: str | bytes) -> list[str]:
    """The statements of the last function called ``model``, whatever the layout and comments."""
    tree = ast.parse(source)
    functions = [n for n in tree.body if isinstance(n, ast.FunctionDef) and n.name == "model"]
    return [ast.dump(statement) for function in functions[-1:] for statement in function.body]
