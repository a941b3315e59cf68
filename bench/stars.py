"""How near the built-in models come to a business's mean stars, and to a hotel's positive share.

Arguments: `dev` or `test`, then `_fast` or `_multilingual` for those models. Nothing is audited.
"""

import sys

import numpy as np
from common import kinds, load, psql, scored, show

LEVEL = 0.9
MIN_ROWS = 10


def figures(truth: str, estimate: str, table: str) -> list[float]:
    """The mean error over the table's businesses, the coverage of their intervals, and the width."""
    rows = psql(
        "SET client_min_messages = error",
        f"""SELECT truth, estimate, lower, upper
            FROM (SELECT avg({truth}) AS truth, prevalence_agg(op) AS sketch FROM {table}
                  GROUP BY group_id HAVING count(*) >= {MIN_ROWS}) AS businesses,
                 {estimate}(sketch, level => {LEVEL})""",
    )
    true, found, lower, upper = np.array(rows, dtype=float).T
    is_covered = (lower <= true) & (true <= upper)
    return [np.abs(found - true).mean(), 100 * is_covered.mean(), (upper - lower).mean()]


def is_rated_by_business(table: str) -> bool:
    """Games have only two ratings, and books have no businesses."""
    sql = f"SELECT count(DISTINCT stars) > 2 AND count(DISTINCT group_id) > 1 FROM {table}"
    return psql(sql) == [["t"]]


def main(part: str = "test", suffix: str = "") -> None:
    found = {
        kind: figures("stars", "enn_mean", scored(f"stars{suffix}", table))
        for kind, table in kinds(part).items()
        if is_rated_by_business(table)
    }
    found["mean"] = np.mean(list(found.values()), axis=0).tolist()
    hotels = scored(f"sentiment{suffix}", load(f"hotels/{'calibrate' if part == 'dev' else part}"))
    found["hotels, the share"] = figures("(label = 'positive')::int", "enn_prevalence", hotels)
    rows = ([name, f"{it[0]:.3f}", f"{it[1]:.0f}%", f"{it[2]:.2f}"] for name, it in found.items())
    show([f"stars{suffix}", "Error", "Coverage", "Width"], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
