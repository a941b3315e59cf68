"""The figures of the docs. Run by itself, it draws two from `sentiment` on hotels/test, and the demo's themes."""

import textwrap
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


def themes() -> None:
    names = ["price", "staff", "waiting time"]
    rows = psql(
        "CREATE TEMPORARY TABLE demo (business text, stars int, body text)",
        r"\copy demo FROM 'demo/reviews.csv' CSV HEADER",
        f"""SELECT theme, business, estimate, lower, upper, quote FROM (
                SELECT theme, business, (prevalence_posterior(op, 'negative')).*,
                       (array_agg(quote ORDER BY enn_probability(op, 'negative') DESC)
                           FILTER (WHERE enn_label(op) = 'negative'))[1] AS quote
                FROM demo, enn_themes(body, ARRAY{names}) GROUP BY 1, 2 HAVING count(*) >= 40) AS t
            ORDER BY business DESC""",
    )
    figure, each = panels(len(names))
    figure.set_size_inches(10, 3.6)
    for axes, name in zip(each, names, strict=True):
        own = [row[1:] for row in rows if row[0] == name]
        for place, (_, *numbers, quote) in enumerate(own):
            estimate, lower, upper = (100 * float(it) for it in numbers)
            axes.errorbar(
                estimate, place, xerr=[[estimate - lower], [upper - estimate]], fmt="o", color="C3"
            )
            words = textwrap.shorten(quote, 46, placeholder="…")
            axes.text(
                0.5,
                place - 0.4,
                f"“{words}”" if quote else "",
                size=8,
                color="0.35",
                parse_math=False,
            )
        axes.set_yticks(range(len(own)), [row[0] if name == names[0] else "" for row in own])
        axes.set(title=name, xlim=(0, 50), ylim=(-0.6, len(own) - 0.6))
    figure.supxlabel("Percentage of reviews that blame the theme, with its 95% interval", size=9)
    save(figure, "themes")


if __name__ == "__main__":
    hotels = scored("sentiment", load("hotels/test"))
    uncertainty(hotels, scored("sentiment", load("ood/wmt16")))
    intervals(hotels)
    themes()
