"""`exact` against Stan's reference draws from posteriordb, and beside samplers and SciPy's nquad.

The folder holds files of github.com/stan-dev/posteriordb (BSD 3-Clause), as they are published:
`data/NAME.json.zip`, and `draws/NAME.json.zip` from its reference posteriors.

Every engine is timed on one thread, from a built model to the mean and standard deviation of each
parameter that posteriordb reports. The samplers have their default lengths and numbers of chains,
and have compiled the same model once before.
"""

import argparse
import json
import logging
import math
import re
import warnings
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from timing import megabytes, one_thread, print_table

one_thread()

import numpy as np  # noqa: E402
import pymc as pm  # noqa: E402
from caps import Trial, ratio, trial  # noqa: E402
from scipy import integrate  # noqa: E402

from bayes_ppl import Posterior, compare, exact  # noqa: E402

Arrays = dict[str, np.ndarray]
Moments = dict[str, Any]  # name -> [means, standard deviations], each of the variable's shape
SHIFT = 0.3  # standard deviations


def schools(d: Arrays) -> None:
    mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
    theta = pm.Deterministic("theta", mu + tau * pm.Normal("eta", shape=len(d["y"])))
    pm.Normal("y", theta, d["sigma"], observed=d["y"])


def momiq(d: Arrays) -> None:
    beta, sigma = pm.Flat("beta", shape=2), pm.HalfCauchy("sigma", 2.5)
    pm.Normal("y", beta[0] + beta[1] * d["mom_iq"], sigma, observed=d["kid_score"])


def interaction(d: Arrays) -> None:
    beta, sigma = pm.Flat("beta", shape=4), pm.HalfCauchy("sigma", 2.5)
    school, iq = d["mom_hs"], d["mom_iq"]
    mean = beta[0] + beta[1] * school + beta[2] * iq + beta[3] * (school * iq)
    pm.Normal("y", mean, sigma, observed=d["kid_score"])


def log_volume(d: Arrays) -> np.ndarray:
    return np.log(d["diam1"] * d["diam2"] * d["canopy_height"])


def mesquite(d: Arrays) -> None:
    beta, sigma = pm.Flat("beta", shape=2), pm.HalfFlat("sigma")
    pm.Normal("y", beta[0] + beta[1] * log_volume(d), sigma, observed=np.log(d["weight"]))


def kilpisjarvi(d: Arrays) -> None:
    alpha = pm.Normal("alpha", d["pmualpha"], d["psalpha"])
    beta = pm.Normal("beta", d["pmubeta"], d["psbeta"])
    pm.Normal("y", alpha + beta * d["x"], pm.HalfFlat("sigma"), observed=d["y"])


# The same log densities by hand, for nquad. The schools' effects are integrated out on paper.


def schools_by_hand(d: Arrays) -> Callable[..., float]:
    def logp(mu: float, tau: float) -> float:
        variance = d["sigma"] ** 2 + tau**2
        fit = -0.5 * np.sum((d["y"] - mu) ** 2 / variance + np.log(variance))
        return fit - mu**2 / 50 - math.log1p(tau**2 / 25)

    return logp


def line(x: np.ndarray, y: np.ndarray, prior: Callable[..., float]) -> Callable[..., float]:
    def logp(a: float, b: float, sigma: float) -> float:
        residual = y - a - b * x
        return prior(a, b, sigma) - residual @ residual / (2 * sigma**2) - len(y) * math.log(sigma)

    return logp


def momiq_by_hand(d: Arrays) -> Callable[..., float]:
    return line(d["mom_iq"], d["kid_score"], lambda a, b, s: -math.log1p((s / 2.5) ** 2))


def mesquite_by_hand(d: Arrays) -> Callable[..., float]:
    return line(log_volume(d), np.log(d["weight"]), lambda a, b, s: 0.0)


def kilpisjarvi_by_hand(d: Arrays) -> Callable[..., float]:
    ma, sa, mb, sb = (float(d[key]) for key in ("pmualpha", "psalpha", "pmubeta", "psbeta"))
    return line(d["x"], d["y"], lambda a, b, s: -(((a - ma) / sa) ** 2 + ((b - mb) / sb) ** 2) / 2)


@dataclass(frozen=True)
class Case:
    """A posterior's name in posteriordb, its model, and the variables of its density by hand."""

    posterior: str
    declare: Callable[[Arrays], None]
    by_hand: Callable[[Arrays], Callable[..., float]] | None = None
    axes: tuple[str, ...] = ("beta", "sigma")

    def data(self, folder: Path) -> Arrays:
        name = self.posterior.partition("-")[0]
        return {key: np.array(value) for key, value in read(folder / "data", name).items()}

    def model(self, folder: Path) -> pm.Model:
        with pm.Model() as model:
            self.declare(self.data(folder))
        return model

    def draws(self, folder: Path) -> Arrays:
        """Return Stan's draws, with `beta[1]`, `beta[2]`, ... gathered into one array."""
        chains, columns = read(folder / "draws", self.posterior), {}
        for key in sorted(chains[0], key=lambda key: (len(key), key)):
            column = np.array([chain[key] for chain in chains])
            columns.setdefault(re.sub(r"\[\d+\]", "", key), []).append(column)
        return {n: c[0] if n in chains[0] else np.stack(c, axis=-1) for n, c in columns.items()}


CASES = {
    "eight schools": Case(
        "eight_schools-eight_schools_noncentered", schools, schools_by_hand, ("mu", "tau")
    ),
    "kidiq-momiq": Case("kidiq-kidscore_momiq", momiq, momiq_by_hand),
    "mesquite": Case("mesquite-logmesquite_logvolume", mesquite, mesquite_by_hand),
    "kilpisjarvi": Case(
        "kilpisjarvi_mod-kilpisjarvi", kilpisjarvi, kilpisjarvi_by_hand, ("alpha", "beta", "sigma")
    ),
    "kidiq-interaction": Case("kidiq-kidscore_interaction", interaction),
}


def read(folder: Path, name: str) -> Any:
    with zipfile.ZipFile(folder / f"{name}.json.zip") as archive:
        return json.loads(archive.read(f"{name}.json"))


def exact_moments(posterior: Posterior, names: Arrays) -> Moments:
    marginals = {name: [posterior[each] for each in posterior.elements(name)] for name in names}
    return {n: [[m.mean() for m in ms], [m.std() for m in ms]] for n, ms in marginals.items()}


def drawn_moments(draws: Any, names: Arrays) -> Moments:
    return {n: [f(np.asarray(draws[n]), axis=(0, 1)) for f in (np.mean, np.std)] for n in names}


def gap(found: Moments, right: Moments) -> str:
    """Return the largest error in a mean or a standard deviation, in standard deviations."""
    errors = [
        np.abs(np.reshape(found[name], (2, -1)) - right[name]) / right[name][1] for name in found
    ]
    return f"{np.max(np.hstack(errors)):.2g}"


def by_exact(stan: Arrays, model: pm.Model) -> Moments:
    return exact_moments(exact(model), stan)


def by_sampling(sampler: str, stan: Arrays, model: pm.Model, **options: int) -> Moments:
    options = {"cores": 1, "random_seed": 0, "progressbar": False, **options}
    return drawn_moments(pm.sample(model=model, nuts_sampler=sampler, **options).posterior, stan)


def warmed(sampler: str, case: Case, folder: Path) -> pm.Model:
    by_sampling(sampler, {}, case.model(folder), draws=5, tune=5)
    return case.model(folder)


def by_nquad(stan: Arrays, logp: Callable[..., float]) -> Moments:
    """Integrate to 1e-6 over a box that Stan's draws suggest, which `exact` is not given."""
    points = np.hstack([draws.reshape(-1, draws[0, 0].size) for draws in stan.values()])
    centre, scale = points.mean(0), points.std(0)
    box = [
        [low - 4 * s, high + 4 * s]
        for low, high, s in zip(points.min(0), points.max(0), scale, strict=True)
    ]
    box[-1][0] = max(box[-1][0], 0)  # the last axis is a standard deviation
    top = logp(*centre) + np.log(scale).sum()

    def moment(axis: int, power: int) -> float:
        def integrand(*x: float) -> float:
            return math.exp(logp(*x) - top) * ((x[axis] - centre[axis]) / scale[axis]) ** power

        return integrate.nquad(integrand, box, opts={"epsabs": 1e-6, "epsrel": 1e-6})[0]

    first, second = np.array([[moment(i, k) for i in range(len(box))] for k in (1, 2)]) / moment(
        0, 0
    )
    both = np.array([centre + scale * first, scale * np.sqrt(second - first**2)])
    ends = np.cumsum([draws[0, 0].size for draws in stan.values()])
    return dict(zip(stan, np.split(both, ends[:-1], axis=1), strict=True))


def judge(stan: Arrays, model: pm.Model) -> list[object]:
    posterior = exact(model)
    shifted = {name: draws + SHIFT * draws.std(axis=(0, 1)) for name, draws in stan.items()}
    report = compare(stan, posterior)
    error = gap(drawn_moments(stan, stan), exact_moments(posterior, stan))
    return [report.verdict, f"{report.tolerance:.3g}", error, compare(shifted, posterior).verdict]


def evidence(cases: dict[str, Case], args: argparse.Namespace) -> None:
    rows, reasons = [], []
    for name, case in cases.items():
        stan = case.draws(args.folder)
        build = partial(case.model, args.folder)
        found = trial(partial(judge, stan), build, limit=args.limit, repeat=1)
        size = sum(draws[0, 0].size for draws in stan.values())
        rows.append([name, size, *(found.value or [found, "n/a", "n/a", "n/a"])])
        reasons += [f"\n{name}: {found.reason}"] * bool(found.reason)
    headings = ["posterior", "parameters", "Stan's draws", "tolerance"]
    headings += ["largest gap in a mean or sd (sd)", f"shifted by {SHIFT} sd"]
    print_table("Stan's reference draws against exact", headings, rows)
    print(*reasons, sep="\n")


def speed(cases: dict[str, Case], args: argparse.Namespace) -> None:
    rows = []
    for name, case in cases.items():
        if case.by_hand is None:
            continue
        stan, folder = case.draws(args.folder), args.folder
        ours = trial(partial(by_exact, stan), partial(case.model, folder), limit=args.limit)
        peers: dict[str, Trial] = {
            title: trial(
                partial(by_sampling, sampler, stan),
                partial(warmed, sampler, case, folder),
                limit=args.limit,
                repeat=1,
            )
            for title, sampler in [("PyMC's NUTS", "pymc"), ("nutpie", "nutpie")]
        }
        peers["nquad"] = trial(
            partial(by_nquad, {axis: stan[axis] for axis in case.axes}),
            partial(case.by_hand, case.data(folder)),
            limit=args.nquad_limit,
        )
        rows.append([name, "exact", ours, "", "", megabytes(ours.peak) if ours.peak else "n/a"])
        for title, peer in peers.items():
            error = "n/a" if peer.failure or ours.failure else gap(peer.value, ours.value)
            peak = megabytes(peer.peak) if peer.peak else "n/a"
            rows.append(["", title, peer, ratio(peer, ours), error, peak])
    headings = ["posterior", "engine", "time", "exact is quicker by", "gap to exact (sd)"]
    print_table("Continuous posteriors", [*headings, "peak memory"], rows)
    print(
        "\nnquad is given a density written by hand and a box around Stan's draws. For eight "
        "schools it integrates mu and tau alone, with theta integrated out on paper."
    )


def main() -> None:
    parts = {part.__name__: part for part in (evidence, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, metavar="POSTERIORDB_FOLDER")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--only", default="", help="only posteriors with this in their name")
    parser.add_argument("--limit", type=float, default=120, help="seconds for one run")
    parser.add_argument("--nquad-limit", type=float, default=15, help="seconds for nquad")
    args = parser.parse_args()
    if args.folder is None:
        print("\nSkipped the posteriordb benchmark: name its folder (see --help).")
        return
    if not all((args.folder / inner).is_dir() for inner in ("data", "draws")):
        parser.error(f"{args.folder} must hold the folders data and draws.")
    warnings.simplefilter("ignore")
    logging.getLogger("pymc").setLevel(logging.CRITICAL)
    for name in args.parts:
        parts[name]({title: case for title, case in CASES.items() if args.only in title}, args)


if __name__ == "__main__":
    main()
