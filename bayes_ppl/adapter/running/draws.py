"""Read draws from InferenceData, a DataTree or plain arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from bayes_ppl.errors import BayesError

_SHAPE = "an array shaped (chain, draw, ...)"
_DIVERGENCE_STATS = ("diverging", "divergent__")  # PyMC and ArviZ; Stan


@dataclass(frozen=True)
class Draws:
    """Arrays shaped (chain, draw, ...), and what their container says of them."""

    arrays: Mapping[str, NDArray[Any]]
    dims: Mapping[str, Sequence[str]] = field(default_factory=dict)
    coords: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    observed: Sequence[str] = ()
    divergences: int | None = None


def read_draws(source: Any) -> Draws:
    """Read any sampler's output. A flat array is taken as a single chain.

    >>> read_draws({"heads": [[0, 1, 1], [1, 0, 1]]}).arrays["heads"].shape
    (2, 3)
    """
    if isinstance(source, xr.DataTree) and not source.children and source.data_vars:
        source = source.to_dataset()
    if isinstance(source, xr.Dataset):
        return _read_groups({"posterior": source})
    if isinstance(source, xr.DataTree) or hasattr(source, "add_groups"):
        return _read_groups(source)
    if not isinstance(source, Mapping) or not source:
        given = "an empty one" if isinstance(source, Mapping) else type(source).__name__
        raise BayesError(
            "draws must be InferenceData, a DataTree, or a mapping from each name to "
            f"{_SHAPE}, not {given}."
        )
    if isinstance(source.get("posterior"), Mapping):
        return read_draws(source["posterior"])
    if all(isinstance(each, xr.DataArray) and "draw" in each.dims for each in source.values()):
        return _read_groups({"posterior": xr.Dataset(source)})
    arrays = {str(name): _read_array(name, values) for name, values in source.items()}
    return Draws(arrays, divergences=_divergences(arrays))


def require_comparable(arrays: Mapping[str, NDArray[Any]]) -> None:
    """Refuse arrays that are not numbers from one run of a sampler."""
    first = next(iter(arrays))
    for name, array in arrays.items():
        chains, length = array.shape[:2]
        if array.dtype.kind not in "biuf":
            raise BayesError(
                f"The draws of {name!r} are not real numbers (dtype {array.dtype}). Give each "
                "state's integer value, and its label through `states`."
            )
        if not chains or not length:
            raise BayesError(f"There are no draws of {name!r}: its shape is {array.shape}.")
        if chains > 10 * length:
            raise BayesError(
                f"The draws of {name!r} have shape {array.shape}, which reads as {chains:,} chains "
                f"of {length:,} draws. Give {_SHAPE}: swap the axes, or add one with `draws[None]`."
            )
        if (chains, length) != arrays[first].shape[:2]:
            raise BayesError(
                f"{first!r} has shape {arrays[first].shape} but {name!r} has {array.shape}. "
                f"Each must be {_SHAPE}, with the same chains and draws."
            )


def _read_groups(groups: Any) -> Draws:
    if "posterior" not in groups:
        raise BayesError(
            f"The draws have no `posterior` group, only {', '.join(groups) or 'nothing'}. "
            "To compare another group, pass that group itself."
        )
    posterior = groups["posterior"]
    arrays, dims = {}, {}
    for name, variable in posterior.data_vars.items():
        if "draw" in variable.dims:
            chained = variable if "chain" in variable.dims else variable.expand_dims("chain")
            ordered = chained.transpose("chain", "draw", ...)
            arrays[str(name)], dims[str(name)] = ordered.to_numpy(), ordered.dims[2:]
    if not arrays:
        raise BayesError(
            "No variable of the draws has a `draw` dimension. If chains and draws were stacked "
            "into one, as `az.extract` does, pass the original."
        )
    axes = {dim for each in dims.values() for dim in each}
    coords = {dim: list(posterior.indexes[dim]) for dim in posterior.indexes if dim in axes}
    observed = list(groups["observed_data"].data_vars) if "observed_data" in groups else []
    stats = groups["sample_stats"].data_vars if "sample_stats" in groups else {}
    return Draws(arrays, dims, coords, observed, _divergences(stats))


def _read_array(name: object, values: Any) -> NDArray[Any]:
    if np.ma.is_masked(values):
        raise BayesError(f"Some draws of {name!r} are masked. Pass complete chains.")
    try:
        array = np.asarray(values)
    except ValueError:
        raise BayesError(
            f"The chains of {name!r} differ in length. Cut them to the shortest."
        ) from None
    return np.atleast_2d(array)


def _divergences(stats: Mapping[str, Any]) -> int | None:
    name = next((name for name in _DIVERGENCE_STATS if name in stats), None)
    return None if name is None else int(np.count_nonzero(np.asarray(stats[name])))
