"""Keith and O'Connor's comparison of bag-of-words estimators on hotels, and those models' speed."""

from typing import NamedTuple

import plots
from common import load, psql, show, some_rows, timed, train, with_share

ROWS = 2000
SHARES = [0.1, 0.3, 0.5, 0.7, 0.9]
# The table has too few negative rows for more at the lowest share.
ROWS_OVER_SHARES = 1500
SIZES = [250, 500, 1000, 2000, 4000]
# Each estimator's model and method.
ESTIMATORS = {
    "CC": ("logistic", "cc"),
    "PCC": ("logistic", "pcc"),
    "ACC": ("logistic", "acc"),
    "LR-implicit": ("logistic", "implicit"),
    "MNB": ("mnb", "implicit"),
    "SAGE": ("sage", "implicit"),
}


class Result(NamedTuple):
    error: float
    bias: float
    coverage: float | None = None

    def __str__(self) -> str:
        covered = "" if self.coverage is None else f" / {self.coverage:.0%}"
        return f"{self.error:.3f} / {self.bias:+.3f}{covered}"


def compare(labeled: str) -> dict[str, Result]:
    test, found = load("hotels/test"), {}
    for kind in ["logistic", "mnb", "sage"]:
        # The paper sets no row aside as out of distribution.
        model = f"{kind}_{labeled}"
        train(model, labeled, "bag_of_words", method=kind, false_alarm_rate=0.0001)
        for method, *figures in psql(f"""
            SELECT method, error, bias, coverage
            FROM enn_evaluate_prevalence('{model}', '{test}', 'group_id', level => 0.9)
            WHERE group_size = 'all'"""):
            found[kind, method] = Result(*map(float, figures))
    [readme] = psql(f"""
        SELECT avg(abs(estimate - truth)), avg(estimate - truth)
        FROM enn_readme('{labeled}', '{test}', group_column => 'group_id') JOIN (
            SELECT group_id, avg((label = 'positive')::int) AS truth FROM {test} GROUP BY 1
        ) AS hotels USING (group_id) WHERE label = 'positive'""")
    results = {name: found[key] for name, key in ESTIMATORS.items()}
    return results | {
        "ReadMe": Result(*map(float, readme)),
        "LR, `auto`": found["logistic", "auto"],
    }


def curves(table: str) -> None:
    figure, (left, right) = plots.panels(2)
    over_shares = [compare(with_share(table, ROWS_OVER_SHARES, share)) for share in SHARES]
    over_sizes = [compare(some_rows(table, size)) for size in SIZES]
    for name in [*ESTIMATORS, "ReadMe"]:
        left.plot(SHARES, [results[name].error for results in over_shares], ".-", label=name)
        right.plot(SIZES, [results[name].error for results in over_sizes], ".-")
    left.set(xlabel="positive share of the training rows", ylabel="mean absolute error")
    right.set(xlabel="training rows", xscale="log", xticks=SIZES, xticklabels=SIZES)
    right.minorticks_off()
    plots.save(figure, "words")


def speed() -> None:
    """On one thread and in one process, over distinct texts."""
    sentences = load("sst2/train")
    train("sst2_words", sentences, "bag_of_words")
    psql(
        "SET client_min_messages = warning",
        f"""CREATE TABLE IF NOT EXISTS many_sentences AS
            SELECT text || ' ' || n AS text FROM generate_series(1, 50) AS n, {sentences}""",
        "VACUUM ANALYZE many_sentences",
    )
    [[rows]] = psql("SELECT count(*) FROM many_sentences")
    settings = """SET enn.threads = 1; SET max_parallel_workers_per_gather = 0;
        SET enn.model = 'sst2_words'"""
    for aggregate in ["count(enn_opinion(text))", "prevalence_posterior(text)"]:
        seconds = timed(settings, *[f"SELECT {aggregate} FROM many_sentences"] * 3)[1:]
        print(f"{aggregate}: {int(rows) / sorted(seconds)[1]:.0f} rows a second")


if __name__ == "__main__":
    speed()
    hotels = load("hotels/train")
    natural, skewed = compare(some_rows(hotels, ROWS)), compare(with_share(hotels, ROWS, 0.1))
    print("Mean error / bias / coverage at level 0.9\n")
    header = ["Estimator", "Natural training share", "Training share 0.1"]
    show(header, [[name, natural[name], skewed[name]] for name in natural])
    curves(hotels)
