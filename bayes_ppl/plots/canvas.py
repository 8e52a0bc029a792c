"""The look that the pictures share. Every colour comes with a shape, a line style or a word."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.transforms import ScaledTranslation

from bayes_ppl.plots.lettering import fit, lettering

WIDTH = 6.4  # inches

NAVY, SKY, AMBER, RUST, GREY, MIST = (
    "#1f4e79",
    "#8fc1e8",
    "#f2b45c",
    "#a8480b",
    "#77808a",
    "#e4e8ed",
)

# The prior, the closed form, the model's exact posterior and the draws, as bars and as lines.
BARS: tuple[dict[str, Any], ...] = (
    {"facecolor": "none", "edgecolor": GREY},
    {"facecolor": NAVY, "edgecolor": NAVY},
    {"facecolor": SKY, "edgecolor": NAVY, "hatch": "///"},
    {"facecolor": AMBER, "edgecolor": RUST},
)
LINES: tuple[dict[str, Any], ...] = (
    {"color": GREY, "linestyle": ":", "linewidth": 1.6},
    {"color": NAVY, "linestyle": "-", "linewidth": 2.6},
    {"color": "#4aa3e0", "linestyle": (0, (3, 2)), "linewidth": 1.8},
    {"color": RUST, "linestyle": "none", "marker": "o", "markersize": 3.5},
)


def axes(ax: Axes | None, height: float = 3.6) -> Axes:
    """Return `ax`, or the axes of a new pyplot figure, with no frame at the top and right."""
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=(WIDTH, height), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY, labelsize="small")
    ax.set_axisbelow(True)
    return ax


def head(ax: Axes, title: str, handles: Sequence[Any] = ()) -> None:
    """Write the title and, under it, the key: above the axes, where they hide no data."""
    labels = [fit(handle.get_label(), 26, 1) for handle in handles]
    room = 14 * ax.bbox.width / ax.figure.dpi  # in letters
    columns = len(labels) if sum(len(label) + 6 for label in labels) <= room else 2
    pad = 8.0
    if handles:
        legend = ax.legend(
            handles,
            ["key"] * len(labels),  # set below: Matplotlib 3.9 drops a label that starts with _
            loc="lower left",
            bbox_to_anchor=(0, 1),
            bbox_transform=ax.transAxes + ScaledTranslation(0, 4 / 72, ax.figure.dpi_scale_trans),
            ncols=columns,
            frameon=False,
            fontsize="small",
            borderpad=0,
            borderaxespad=0,
            columnspacing=1.4,
            handletextpad=0.5,
        )
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set(text=label, **lettering(label))
        pad += 1.55 * legend.prop.get_size_in_points() * -(-len(labels) // columns) + 2
    ax.set_title(title, loc="left", pad=pad, fontsize="large", **lettering(title))
