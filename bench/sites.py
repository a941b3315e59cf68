"""Shares on kinds of business that the built-in models never saw, untouched and with checked rows.

Arguments: `dev` or `test`, then parts to run out of untouched, audited, compare and plot; none for
all but the plot. ENN_MODELS names other models. Settings are chosen on `dev` alone.
"""

import os
import sys
from collections.abc import Callable, Sequence

import numpy as np
import plots
from common import kinds, load, psql, scored, show

LEVEL = 0.9
MODELS = os.environ.get("ENN_MODELS", "sentiment sentiment_fast").split()
# A smaller group is mostly noise, for any method.
MIN_ROWS = 10
CHECKED_ROWS, DRAWS = 100, 50
TRUTH = "avg((label = 'positive')::int)"


def summarise(rows: Sequence[Sequence[str | float]]) -> list[float]:
    """The mean error, coverage and width of rows of (truth, estimate, lower, upper)."""
    truth, estimate, lower, upper = np.array(rows, dtype=float).T
    covered = (lower - 1e-9 <= truth) & (truth <= upper + 1e-9)
    return [np.abs(estimate - truth).mean(), covered.mean(), (upper - lower).mean()]


def by_kind(tables: dict[str, str], columns: dict[str, Callable[[str], list[float]]]) -> None:
    """Prints each column's figures for each kind, and their means."""
    cells = []
    for figures in columns.values():
        found = np.array([figures(table) for table in tables.values()])
        cells.append([f"{e:.3f} / {c:.0%} / {w:.3f}" for e, c, w in (*found, found.mean(0))])
    show(["Kind", *columns], zip([*tables, "mean"], *cells, strict=True))


def untouched(tables: dict[str, str]) -> None:
    def figures(model: str, method: str) -> Callable[[str], list[float]]:
        # Counting takes every row's label, flagged or not, as a user without pg_enn would.
        estimate = "counted" if method == "cc" else "coalesce(estimate, 0.5)"
        return lambda table: summarise(
            psql(f"""
            SELECT truth, {estimate}, lower, upper FROM (
                SELECT {TRUTH} AS truth, prevalence_agg(op) AS sketch,
                       avg((enn_label(op) = 'positive')::int) AS counted
                FROM {scored(model, table)} GROUP BY group_id HAVING count(*) >= {MIN_ROWS}) AS groups,
                enn_prevalence(sketch, level => {LEVEL}, method => '{method}')""")
        )

    print("Each business, untouched\n")
    by_kind(tables, {f"{m}, {how}": figures(m, how) for m in MODELS for how in ("auto", "cc")})


def audit_draws(table: str, groups: str, method: str, checked: int = CHECKED_ROWS) -> list[float]:
    """Each draw checks random rows. `groups` is group_id for each business, or () for the table."""
    which = "whole_table => true" if groups == "()" else groups
    return summarise(
        psql(f"""
        SELECT truth, estimate, lower, upper FROM generate_series(1, {DRAWS}) AS draw, LATERAL (
            SELECT enn_audit(op, CASE WHEN place <= {checked} THEN label END, group_id) AS audit
            FROM (SELECT group_id, label, op, row_number() OVER (
                      ORDER BY hashint8(100000::bigint * draw + id)) AS place FROM {table}) AS drawn) AS audits,
            (SELECT {TRUTH} AS truth, prevalence_agg(op) AS sketch, min(group_id) AS group_id
             FROM {table} GROUP BY {groups} HAVING count(*) >= {MIN_ROWS}) AS groups,
            enn_prevalence(enn_adjust(sketch, audit, {which}), level => {LEVEL}, method => '{method}')
        WHERE estimate IS NOT NULL""")
    )


def audited(tables: dict[str, str]) -> None:
    for model in MODELS:
        print(f"{model}, with {CHECKED_ROWS} checked rows\n")
        by_kind(
            {kind: scored(model, table) for kind, table in tables.items()},
            {
                "Each business": lambda table: audit_draws(table, "group_id", "auto"),
                "The whole table": lambda table: audit_draws(table, "()", "auto"),
                "The same by PPI++": lambda table: audit_draws(table, "()", "ppi"),
            },
        )


def false_alarms(table: str, rows: int) -> float:
    """How often the 95% interval between two random parts of one business leaves out zero."""
    [[share]] = psql(f"""
        SELECT coalesce(avg((0 NOT BETWEEN lower AND upper)::int), 'NaN') FROM (
            SELECT prevalence_agg(op) FILTER (WHERE place <= {rows}) AS a,
                   prevalence_agg(op) FILTER (WHERE place > {rows}) AS b
            FROM (SELECT draw, group_id, op, row_number() OVER (
                      PARTITION BY draw, group_id ORDER BY hashint8(100000::bigint * draw + id)) AS place
                  FROM {table}, generate_series(1, {DRAWS}) AS draw) AS shuffled
            WHERE place <= 2 * {rows} GROUP BY draw, group_id HAVING count(*) = 2 * {rows}) AS pairs,
            enn_compare(a, b, same_group => true)""")
    return float(share)


def power(table: str, rows: int = 1000, fall: float = 0.1) -> float:
    """How often a fall is found. Each side draws its rows at its own rate, with replacement."""
    [[share]] = psql(
        "SELECT setseed(0.5)",
        f"""
        WITH pool AS (
            SELECT array_agg(op) FILTER (WHERE label = 'positive') AS positives,
                   array_agg(op) FILTER (WHERE label = 'negative') AS negatives, {TRUTH} AS rate FROM {table}),
        pools AS MATERIALIZED (
            SELECT is_positive, n, op FROM pool, (VALUES (true), (false)) AS v (is_positive),
                unnest(CASE WHEN is_positive THEN positives ELSE negatives END) WITH ORDINALITY AS u (op, n)),
        sizes AS MATERIALIZED (SELECT rate, cardinality(positives) AS p, cardinality(negatives) AS q FROM pool),
        picks AS MATERIALIZED (
            SELECT draw, side, random() < rate - side * {fall} AS is_positive, random() AS place, p, q
            FROM sizes, generate_series(1, {4 * DRAWS}) AS draw, generate_series(0, 1) AS side, generate_series(1, {rows}))
        SELECT avg((upper < 0)::int) FROM (
            SELECT prevalence_agg(op) FILTER (WHERE side = 1) AS a, prevalence_agg(op) FILTER (WHERE side = 0) AS b
            FROM picks JOIN pools ON pools.is_positive = picks.is_positive
                 AND n = 1 + floor(place * CASE WHEN picks.is_positive THEN p ELSE q END)::bigint
            GROUP BY draw) AS pairs, enn_compare(a, b, same_group => true)""",
    )[-1:]
    return float(share)


def discoveries(table: str, rows: int = 100, fall: float = 0.25) -> list[float]:
    """The share of alarms at q < 0.1 that are false, and that of falls found, in 200 businesses.

    Each draws both sides from one real business's rows, and every tenth has a fall."""
    found = psql(
        "SELECT setseed(0.5)",
        f"""
        WITH pools AS MATERIALIZED (
            SELECT row_number() OVER (ORDER BY group_id) - 1 AS pool, count(*) OVER () AS pools,
                   array_agg(op) FILTER (WHERE label = 'positive') AS positives,
                   array_agg(op) FILTER (WHERE label = 'negative') AS negatives, {TRUTH} AS rate
            FROM {table} GROUP BY group_id HAVING count(*) >= 50 AND {TRUTH} BETWEEN 0.4 AND 0.9),
        sides AS (
            SELECT draw, business, side, (
                SELECT prevalence_agg(op) FROM (
                    SELECT CASE WHEN random() < rate - side * (business % 10 = 0)::int * {fall}
                           THEN positives[1 + floor(random() * cardinality(positives))]
                           ELSE negatives[1 + floor(random() * cardinality(negatives))] END AS op
                    FROM generate_series(1, {rows})) AS picks) AS sketch
            FROM generate_series(1, 20) AS draw, generate_series(1, 200) AS business,
                 generate_series(0, 1) AS side, pools WHERE pool = (business + draw) % pools),
        alarms AS (
            SELECT draw, business % 10 = 0 AS is_real, enn_q_value(prob_greater) OVER (PARTITION BY draw) < 0.1 AS alarm
            FROM sides AS a JOIN sides AS b USING (draw, business), enn_compare(a.sketch, b.sketch, same_group => true)
            WHERE a.side > b.side)
        SELECT coalesce(avg((NOT is_real)::int) FILTER (WHERE alarm), 0), avg(alarm::int) FILTER (WHERE is_real)
        FROM alarms GROUP BY draw""",
    )[1:]
    return list(np.array(found, dtype=float).mean(0))


def compare(tables: dict[str, str]) -> None:
    rows = []
    for model in MODELS:
        own, hotels = [scored(model, it) for it in tables.values()], scored(model, tables["hotels"])
        alarms = [np.nanmean([false_alarms(table, size) for table in own]) for size in (12, 30)]
        found = [power(table) for table in own]
        figures = [*alarms, false_alarms(hotels, 150), np.mean(found), min(found)]
        rows.append([model, *(f"{figure:.1%}" for figure in figures + discoveries(hotels))])
    header = ["Model", "False alarms, 12 rows", "30 rows", "150, hotels", "Falls found"]
    show([*header, "Worst kind", "False at q < 0.1", "Found at q < 0.1"], rows)


def plot(tables: dict[str, str]) -> None:
    sizes, own = [10, 30, 100, 300], [scored(MODELS[0], table) for table in tables.values()]
    figure, both = plots.panels(2)
    for axes, title, groups in zip(
        both, ["each business", "the whole table"], ["group_id", "()"], strict=True
    ):
        widths = [
            np.mean([audit_draws(it, groups, "auto", size)[2] for it in own]) for size in sizes
        ]
        axes.plot(sizes, widths, "o-", label="model and audit")
        axes.set(
            title=title, xscale="log", xlabel="checked rows", ylabel="width of the 90% interval"
        )
        axes.set_xticks(sizes, map(str, sizes))
    shares = np.array([psql(f"SELECT {TRUTH} FROM {table}")[0][0] for table in own], dtype=float)
    alone = [2 * 1.645 * np.sqrt(shares * (1 - shares) / size).mean() for size in sizes]
    both[1].plot(sizes, alone, "o:", color="C7", label="checked rows alone")
    for axes in both:
        axes.set_ylim(0, 0.5)
    plots.save(figure, "audit")


def main(part: str = "test", *chosen: str) -> None:
    print(f"Mean error / coverage at level {LEVEL} / mean width\n")
    # A kind without groups has no businesses to estimate.
    count = "SELECT count(DISTINCT group_id) > 1 FROM {}"
    tables = {kind: it for kind, it in kinds(part).items() if psql(count.format(it)) == [["t"]]}
    tables["hotels"] = load("hotels/calibrate" if part == "dev" else "hotels/test")
    parts: dict[str, Callable[[dict[str, str]], None]] = {
        "untouched": untouched,
        "audited": audited,
        "compare": compare,
        "plot": plot,
    }
    for name in chosen or ["untouched", "audited", "compare"]:
        parts[name](tables)


if __name__ == "__main__":
    main(*sys.argv[1:])
