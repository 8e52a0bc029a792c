"""`exact` on the bnlearn networks, beside pyAgrum, pgmpy, pymc-extras and `pm.sample`.

Every other leaf is observed, at its value in a seeded forward sample. Each engine is timed on one
thread, from a built model of its own kind that it has not seen to all marginals read: the best of
five runs, or of as many as fit in two seconds.
"""

import argparse
import gzip
import logging
import warnings
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.resources import files
from statistics import geometric_mean
from typing import Any

from timing import megabytes, one_thread, print_table

one_thread()

import networkx as nx  # noqa: E402
import numpy as np  # noqa: E402
import pyagrum as gum  # noqa: E402
import pymc as pm  # noqa: E402
import pytensor.tensor as pt  # noqa: E402
from caps import Trial, factor, ratio, trial  # noqa: E402
from pgmpy.factors.discrete import TabularCPD  # noqa: E402
from pgmpy.inference import VariableElimination  # noqa: E402
from pgmpy.models import DiscreteBayesianNetwork  # noqa: E402
from pgmpy.readwrite import BIFReader  # noqa: E402
from pymc_extras import marginalize  # noqa: E402
from scipy.special import softmax  # noqa: E402

from bayes_ppl import exact  # noqa: E402

SMALL = ["asia", "child", "insurance", "alarm", "hailfinder"]
TEN = [*SMALL, "hepar2", "win95pts", "andes", "pigs", "water"]
TWELVE = [*TEN, "pathfinder", "munin1"]
UNTUNED = ["diabetes", "link"]
HEAVY = 0.02  # seconds of pyAgrum's


@dataclass(frozen=True)
class Network:
    """Tables in topological order, with an axis for each parent and a last one for the node."""

    parents: dict[str, list[str]]
    tables: dict[str, Any]
    evidence: dict[str, int]

    @property
    def hidden(self) -> dict[str, int]:
        """The number of states of each node that is not observed."""
        return {n: table.shape[-1] for n, table in self.tables.items() if n not in self.evidence}


@cache
def load(name: str) -> Network:
    packed = files("pgmpy") / "utils" / "example_models" / f"{name}.bif.gz"
    source = BIFReader(string=gzip.decompress(packed.read_bytes()).decode()).get_model()
    rng = np.random.default_rng(0)
    parents, tables, state = {}, {}, {}
    for node in nx.lexicographical_topological_sort(source):
        cpd = source.get_cpds(node)
        table = np.ascontiguousarray(np.moveaxis(cpd.values, 0, -1))
        # The files round their probabilities, so some rows do not sum to 1.
        parents[node], tables[node] = cpd.variables[1:], table / table.sum(-1, keepdims=True)
        row = tables[node][tuple(state[parent] for parent in parents[node])]
        state[node] = int(rng.choice(len(row), p=row))
    return Network(
        parents, tables, {leaf: state[leaf] for leaf in sorted(source.get_leaves())[::2]}
    )


def pymc_model(net: Network) -> pm.Model:
    with pm.Model() as model:
        for node, table in net.tables.items():
            given = tuple(model[parent] for parent in net.parents[node])
            p = pt.constant(table)[given] if given else table
            pm.Categorical(node, p, observed=net.evidence.get(node))
    return model


def agrum_model(net: Network) -> Any:
    model = gum.BayesNet()
    for node, table in net.tables.items():
        model.add(gum.RangeVariable(node, node, 0, table.shape[-1] - 1))
        for parent in reversed(net.parents[node]):
            model.addArc(parent, node)
        model.cpt(node).fillWith(table.ravel().tolist())
    return model


def pgmpy_model(net: Network) -> Any:
    model = DiscreteBayesianNetwork()
    model.add_nodes_from(net.tables)
    for node, table in net.tables.items():
        *sizes, size = table.shape
        model.add_edges_from((parent, node) for parent in net.parents[node])
        model.add_cpds(TabularCPD(node, size, table.reshape(-1, size).T, net.parents[node], sizes))
    return model


def extras_models(net: Network) -> dict[str, pm.Model]:
    """Give each query only the nodes that it needs: pymc-extras leaves hidden leaves in place."""
    upward, models = nx.DiGraph(net.parents), {}
    for query in net.hidden:
        asked = {query, *net.evidence}
        needed = asked.union(*(nx.descendants(upward, node) for node in asked))
        tables = {node: table for node, table in net.tables.items() if node in needed}
        models[query] = pymc_model(replace(net, tables=tables))
    return models


def by_exact(net: Network, model: pm.Model) -> dict[str, Any]:
    posterior = exact(model)
    return {node: dict(posterior[node].items()) for node in net.hidden}


def by_agrum(net: Network, model: Any) -> dict[str, Any]:
    engine = gum.LazyPropagation(model)
    engine.setNumberOfThreads(1)
    engine.setEvidence(net.evidence)
    engine.makeInference()
    return {node: engine.posterior(node).toarray() for node in net.hidden}


def by_pgmpy(net: Network, model: Any) -> dict[str, Any]:
    query = partial(VariableElimination(model).query, evidence=net.evidence, show_progress=False)
    return {node: query([node]).values for node in net.hidden}


def by_extras(net: Network, models: dict[str, pm.Model]) -> dict[str, Any]:
    marginals = {}
    for node, model in models.items():
        others = [other for other in model.free_RVs if other.name != node]
        logp = marginalize(model, others).compile_logp()
        marginals[node] = softmax([logp({node: state}) for state in range(net.hidden[node])])
    return marginals


def by_sampling(net: Network, model: pm.Model, **options: int) -> dict[str, Any]:
    draws = pm.sample(model=model, cores=1, random_seed=0, progressbar=False, **options).posterior
    return {
        node: np.bincount(draws[node].values.ravel(), minlength=size) / draws[node].size
        for node, size in net.hidden.items()
    }


def warmed_model(net: Network) -> pm.Model:
    """Sample briefly first, so that PyMC's compiled code is in its cache."""
    by_sampling(net, pymc_model(net), draws=2, tune=2)
    return pymc_model(net)


ENGINES = {
    "exact": (by_exact, pymc_model),
    "pyAgrum": (by_agrum, agrum_model),
    "pgmpy": (by_pgmpy, pgmpy_model),
    "pymc-extras": (by_extras, extras_models),
    "pm.sample": (by_sampling, warmed_model),
}


@cache
def run(engine: str, name: str, limit: float) -> Trial:
    solve, build = ENGINES[engine]
    net, repeat = load(name), 1 if engine == "pm.sample" else 5
    return trial(partial(solve, net), partial(build, net), limit=limit, repeat=repeat)


def error(found: Trial, reference: Trial) -> str:
    """Return the largest difference between two engines in any probability."""
    if found.failure or reference.failure:
        return "n/a"
    gaps = []
    for node, right in reference.value.items():
        given = found.value[node]
        listed = given if isinstance(given, dict) else dict(enumerate(given))
        gaps += [abs(listed.get(state, 0) - p) for state, p in enumerate(right)]
    return f"{np.max(gaps):.1e}"


def mean_speedup(pairs: list[tuple[Trial, Trial]]) -> str:
    """Average over (peer, ours). A peer's timeout counts as its cap; other failures drop out."""
    if any(ours.failure for _, ours in pairs):
        return "exact did not answer them all"
    ran = [(peer, ours) for peer, ours in pairs if peer.failure in ("", "timeout")]
    if not ran:
        return "n/a"
    bound = "over " if any(peer.failure for peer, _ in ran) else ""
    count = "" if len(ran) == len(pairs) else f" (on {len(ran)})"
    return bound + factor(geometric_mean(peer.time / ours.time for peer, ours in ran)) + count


def against_agrum(name: str, limit: float) -> list[object]:
    ours, agrum = run("exact", name, limit), run("pyAgrum", name, limit)
    return [name, len(load(name).tables), ours, agrum, ratio(agrum, ours), error(ours, agrum)]


AGAINST_AGRUM = ["network", "nodes", "exact", "pyAgrum", "exact is quicker by", "largest error"]


def engines(args: argparse.Namespace) -> None:
    names, rows, misses = args.networks or TWELVE, [], 0
    for name in names:
        extras = run("pymc-extras", name, args.slow_limit) if misses < 2 else None
        misses += bool(extras and extras.failure)
        pgmpy = run("pgmpy", name, args.slow_limit)
        rows.append([*against_agrum(name, args.limit), pgmpy, extras or "not tried"])
    print_table("Bayesian networks", [*AGAINST_AGRUM, "pgmpy", "pymc-extras"], rows)
    print("\nErrors are against pyAgrum. pymc-extras is dropped after two failures.")

    heavy = [name for name in names if run("pyAgrum", name, args.limit).time > HEAVY]
    groups = {
        "the first ten": [name for name in names if name in TEN],
        "all": names,
        f"heavy: {', '.join(heavy)}": heavy,
    }
    means = [
        [title, len(group)]
        + [
            mean_speedup([(run(peer, n, limit), run("exact", n, args.limit)) for n in group])
            for peer, limit in [("pyAgrum", args.limit), ("pgmpy", args.slow_limit)]
        ]
        for title, group in groups.items()
        if group
    ]
    headings = ["networks", "count", "quicker than pyAgrum", "quicker than pgmpy"]
    print_table("Geometric means", headings, means)


def sampling(args: argparse.Namespace) -> None:
    rows = []
    for name in args.networks or ["asia", "alarm"]:
        ours, agrum, drawn = (run(e, name, args.limit) for e in ("exact", "pyAgrum", "pm.sample"))
        rows.append([name, ours, drawn, ratio(drawn, ours), error(drawn, agrum)])
    headings = ["network", "exact", "warm pm.sample", "exact is quicker by", "pm.sample's error"]
    print_table("Beside a default pm.sample", headings, rows)
    print("\nOn one core, pm.sample runs two chains of 1,000 draws.")


def untuned(args: argparse.Namespace) -> None:
    rows = []
    for name in args.networks or UNTUNED:
        peaks = (run(engine, name, args.limit).peak for engine in ("exact", "pyAgrum"))
        memory = (megabytes(peak) if peak else "n/a" for peak in peaks)
        rows.append([*against_agrum(name, args.limit), *memory])
    headings = [*AGAINST_AGRUM, "exact's process", "pyAgrum's process"]
    print_table("Networks that exact was not tuned on", headings, rows)
    print("\nEach process's peak memory includes the imports of every engine.")


def main() -> None:
    parts = {part.__name__: part for part in (engines, sampling, untuned)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--networks", nargs="+", metavar="NAME", help="in place of a part's own")
    parser.add_argument("--limit", type=float, default=60, help="seconds for one run")
    parser.add_argument("--slow-limit", type=float, default=15, help="for pgmpy and pymc-extras")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for library in ("pymc", "pgmpy"):
        logging.getLogger(library).setLevel(logging.CRITICAL)
    for name in args.parts:
        parts[name](args)


if __name__ == "__main__":
    main()
