"""The figures of the docs. Run by itself, it draws two from the built-in model on hotels/test."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from common import load, psql, scored
from matplotlib.figure import Figure


def panels(count: int) -> tuple[Figure, Any]:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "pg_enn", "font.size": 9})
    figure, axes = plt.subplots(1, count, figsize=(8, 3.3), layout="constrained")
    return figure, axes


def save(figure: Figure, name: str) -> None:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
        if axes.get_legend_handles_labels()[1]:
            axes.legend(frameon=False)
    figure.savefig(f"docs/{name}.svg", metadata={"Date": None})


def uncertainty(reviews: str, foreign: str) -> None:
    kinds = {
        "correct": f"{reviews} WHERE enn_label(op) = label",
        "misclassified": f"{reviews} WHERE enn_label(op) <> label",
        "news (OOD)": foreign,
    }
    figure, both = panels(2)
    for axes, measure in zip(both, ["vacuity", "dissonance"], strict=True):
        queries = (f"SELECT {measure}(op) FROM {rows}" for rows in kinds.values())
        values = [np.array(psql(query), dtype=float).ravel() for query in queries]
        axes.boxplot(values, tick_labels=list(kinds), showfliers=False, whis=(5, 95))
        axes.set(ylabel=measure, ylim=(-0.02, 1.02))
    save(figure, "uncertainty")


def intervals(reviews: str) -> None:
    figure, both = panels(2)
    for axes, method in zip(both, ["auto", "implicit"], strict=True):
        rows = psql(f"""
            SELECT truth, estimate, lower, upper FROM (
                SELECT avg((label = 'positive')::int) AS truth, prevalence_agg(op) AS sketch
                FROM {reviews} GROUP BY group_id) AS hotels,
                enn_prevalence(sketch, level => 0.9, method => '{method}')""")
        table = np.array(rows, dtype=float)
        covers = (table[:, 2] <= table[:, 0]) & (table[:, 0] <= table[:, 3])
        for chosen, name, colour in [(covers, "covers", "C0"), (~covers, "misses", "C3")]:
            truth, estimate, lower, upper = table[chosen].T
            axes.vlines(truth, lower, upper, color=colour, alpha=0.35, linewidth=1)
            axes.plot(truth, estimate, ".", color=colour, label=f"{name}: {chosen.mean():.0%}")
        axes.plot([0, 1], [0, 1], ":", color="black")
        axes.set(title=method, xlabel="true share of a hotel", ylabel="estimate, 90% interval")
    save(figure, "intervals")


if __name__ == "__main__":
    hotels = scored("sentiment", load("hotels/test"))
    uncertainty(hotels, scored("sentiment", load("ood/wmt16")))
    intervals(hotels)
