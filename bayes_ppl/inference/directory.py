"""Finding a variable's element by the name that a user gives."""

from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

from bayes_ppl.adapter.program import Program
from bayes_ppl.errors import BayesError


class UnknownNameError(BayesError, KeyError):
    """A name that the posterior does not have."""

    __str__ = BayesError.__str__


@dataclass
class Directory:
    program: Program

    @cached_property
    def places(self) -> dict[str, tuple[str, int]]:
        """Each element's variable, and its position there."""
        places = {}
        for name in (*self.program.free, *self.program.deterministics):
            try:
                elements = self.program.elements(name)
            except BayesError:
                elements = [name]  # asking for it gives the reason
            places.update({element: (name, at) for at, element in enumerate(elements)})
        return places

    def find(self, name: str) -> tuple[str, int]:
        if name in self.program.free and not self.program.shape(name):
            return name, 0
        if name in self.places:
            return self.places[name]
        if name in self.program.observed:
            raise UnknownNameError(f"`{name}` is observed, so it has no posterior.")
        if name in self.program.free or name in self.program.deterministics:
            raise BayesError(
                f"`{name}` is an array. Name one element, such as "
                f"`{self.program.elements(name)[0]}`."
            )
        tidy = str(name).replace(" ", "")
        alike = [known for known in self.places if known.replace(" ", "") == tidy]
        if len(alike) == 1:
            return self.places[alike[0]]
        close = get_close_matches(
            str(name),
            [*self.program.free, *self.program.deterministics, *list(self.places)[:500]],
            1,
        )
        hint = (
            f"Did you mean `{close[0]}`?"
            if close
            else f"It has {', '.join(list(self.program.free)[:8])}."
        )
        raise UnknownNameError(f"The model has no variable or element `{name}`. {hint}")
