"""Error and coverage of prevalence estimates, on real groups and on groups drawn at any share.

Arguments: cases to run, out of those in CASES; none for all.
"""

import random
import sys
from typing import NamedTuple

import plots
import prevalence_peers
from common import exists, load, psql, scored, show, some_rows, train, with_share

LEVEL = 0.9
TRAINING_ROWS = 2000
DRAWN_GROUPS, DRAWN_ROWS = 1000, 100
JUNK_SHARE = 0.3
SIZES = ["1-29", "30-99", "100+"]
# The model, its domain, its share of positive training rows, and whether groups calibrate it.
CASES = {
    "built_in": ("sentiment", "hotels", None, False),
    "built_in_calibrated": ("sentiment", "hotels", None, True),
    "hotels": ("hotels", "hotels", None, True),
    "hotels_uncalibrated": ("hotels", "hotels", None, False),
    "hotels_skewed": ("hotels_skewed", "hotels", 0.1, True),
    "clothing": ("clothing", "clothing", None, True),
}


class Score(NamedTuple):
    error: float
    bias: float
    coverage: float
    width: float

    def __str__(self) -> str:
        return f"{self.error:.3f} / {self.coverage:.0%} / {self.width:.3f}"


# By method and range of group sizes.
Scores = dict[tuple[str, str], Score]


def evaluate(model: str, table: str) -> Scores:
    rows = psql(f"""
        SELECT method, group_size, error, bias, coverage, width
        FROM enn_evaluate_prevalence('{model}', '{table}', 'group_id', 'op', level => {LEVEL})""")
    return {(method, size): Score(*map(float, rest)) for method, size, *rest in rows}


def prepare(model: str, domain: str, positive_share: float | None = None) -> None:
    """Trains `model` on a sample of the domain."""
    table = load(f"{domain}/train")
    if positive_share is None:
        train(model, some_rows(table, TRAINING_ROWS))
    else:
        train(model, with_share(table, TRAINING_ROWS, positive_share))


def calibrate(model: str, domain: str) -> str:
    """Makes a calibrated copy of the model, and returns its name."""
    labeled, name = scored(model, load(f"{domain}/calibrate")), f"{model}_grouped"
    psql(f"CALL enn_calibrate('{name}', '{labeled}', 'group_id', 'op', from_model => '{model}')")
    return name


def drawn(table: str) -> str:
    """Groups of rows from `table` at evenly spread shares, the same rows for every model."""
    name = f"drawn_{table}"
    if not exists(name):
        negative, positive = (
            [row[0] for row in psql(f"SELECT id FROM {table} WHERE label = '{label}' ORDER BY id")]
            for label in ("negative", "positive")
        )
        generator, lines = random.Random(0), []
        for group in range(DRAWN_GROUPS):
            count = round(DRAWN_ROWS * (group + 0.5) / DRAWN_GROUPS)
            ids = generator.sample(positive, count) + generator.sample(negative, DRAWN_ROWS - count)
            lines += [f"{group},{row}\n" for row in ids]
        psql(
            "CREATE TEMP TABLE picks (group_id int, id int)",
            "COPY picks FROM STDIN CSV",
            f"CREATE TABLE {name} AS SELECT p.group_id, label, op FROM picks p JOIN {table} USING (id)",
            stdin="".join(lines),
        )
    return name


def with_junk(model: str, calibrated: str, table: str) -> list[str]:
    """The mean move of an estimate when news text joins each group, and how much of it shows."""
    junk = scored(model, load("ood/wmt16"))
    # A calibrated copy has the same weights, so its opinions differ only in their origin.
    [[move, flagged]] = psql(f"""
        WITH sizes AS (SELECT group_id, count(*) AS n FROM {table} GROUP BY 1),
        slots AS (
            SELECT group_id, row_number() OVER (ORDER BY group_id) AS slot
            FROM sizes, generate_series(1, round(n * {JUNK_SHARE} / (1 - {JUNK_SHARE}))::int)),
        mixed AS (
            SELECT group_id, is_junk, (op::jsonb || (SELECT enn_opinion('', '{calibrated}')::jsonb
                                                - 'alpha' - 'ood' - 'label'))::text::opinion AS op
            FROM (SELECT group_id, false AS is_junk, op FROM {table} UNION ALL
                  SELECT group_id, true, op FROM slots
                  JOIN {junk} ON id = 1 + slot % (SELECT count(*) FROM {junk})) AS both_kinds),
        found AS (
            SELECT prevalence_posterior(op) AS dirty, count(*) FILTER (WHERE is_junk) AS added,
                   prevalence_posterior(op) FILTER (WHERE NOT is_junk) AS clean
            FROM mixed GROUP BY group_id)
        SELECT avg(abs((dirty).estimate - (clean).estimate)),
               sum((dirty).n_ood - (clean).n_ood) / sum(added) FROM found""")
    return [f"{float(move):.3f}", f"{float(flagged):.1%}"]


def plot(real: Scores, errors: dict[str, list[float]]) -> None:
    figure, (left, right) = plots.panels(2)
    order = sorted(errors, key=lambda name: errors[name][0])
    for column, (kind, colour) in enumerate([("real hotels", "C0"), ("drawn groups", "C7")]):
        places = [place + 0.4 * column - 0.2 for place in range(len(order))]
        left.barh(places, [errors[name][column] for name in order], 0.4, color=colour, label=kind)
    left.set_yticks(range(len(order)), order)
    left.set(xlabel="mean absolute error", ylim=(len(order) - 0.4, -0.6))
    for method in ("auto", "implicit", "pcc"):
        right.plot(SIZES, [real[method, size].coverage for size in SIZES], "o-", label=method)
    right.axhline(LEVEL, color="black", linestyle=":", label="promised")
    right.set(xlabel="reviews of a real hotel", ylabel="coverage of the 90% interval", ylim=(0, 1))
    plots.save(figure, "prevalence")


def compare_methods() -> None:
    test = scored("hotels", load("hotels/test"))
    tables = [test, drawn(test)]
    real, shifted = (evaluate("hotels_grouped", table) for table in tables)
    methods = ["auto", "implicit", "cc", "pcc", "acc"]
    peers = prevalence_peers.errors(scored("hotels", load("hotels/calibrate")), tables)
    show(
        ["Method", "Real hotels", "Drawn groups"],
        [[f"`{method}`", real[method, "all"], shifted[method, "all"]] for method in methods]
        + [[f"QuaPy {name}", *(f"{error:.3f}" for error in own)] for name, own in peers.items()],
    )
    plot(real, {m: [real[m, "all"].error, shifted[m, "all"].error] for m in methods} | peers)


def case(name: str) -> list[object]:
    model, domain, positive_share, is_calibrated = CASES[name]
    if model != "sentiment":
        prepare(model, domain, positive_share)
    calibrated = calibrate(model, domain) if is_calibrated else model
    if name == "hotels":
        compare_methods()
    test = scored(model, load(f"{domain}/test"))
    real, shifted = evaluate(calibrated, test), evaluate(calibrated, drawn(test))
    by_size = " / ".join(f"{real['auto', size].coverage:.0%}" for size in SIZES)
    junk = " / ".join(with_junk(model, calibrated, test))
    return [name, real["auto", "all"], by_size, shifted["auto", "all"], junk]


if __name__ == "__main__":
    print(f"Mean error / coverage at level {LEVEL} / mean width\n")
    header = ["Case", "Real groups", "Coverage by size", "Drawn groups", "With news text"]
    show(header, [case(name) for name in sys.argv[1:] or CASES])
