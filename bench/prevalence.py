"""Error and coverage of prevalence estimates, on real groups and on groups drawn at any share."""

import random
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt

import prevalence_peers
from common import exists, load, psql, scored, show, train

LEVEL = 0.9
TRAINING_ROWS = 2000
DRAWN_GROUPS, DRAWN_ROWS = 1000, 100
JUNK_SHARE = 0.3
SIZES = ["1-29", "30-99", "100+"]
PLOT = Path("docs/prevalence.svg")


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
    """Trains `model` on a sample of the domain, and calibrates a copy named `model`_grouped."""
    rows = f"SELECT text, label FROM {load(f'{domain}/train')}"
    sample = f"{rows} ORDER BY md5(text) LIMIT {TRAINING_ROWS}"
    if positive_share is not None:
        positives = round(TRAINING_ROWS * positive_share)
        sample = " UNION ALL ".join(
            f"({rows} WHERE label = '{label}' ORDER BY md5(text) LIMIT {count})"
            for label, count in [("positive", positives), ("negative", TRAINING_ROWS - positives)]
        )
    psql(f"CREATE OR REPLACE VIEW sample_for_{model} AS {sample}")
    train(model, f"sample_for_{model}")
    calibrate(model, domain, f"{model}_grouped")


def calibrate(model: str, domain: str, name: str) -> None:
    labeled = scored(model, load(f"{domain}/calibrate"))
    psql(f"CALL enn_calibrate('{name}', '{labeled}', 'group_id', 'op', from_model => '{model}')")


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
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "pg_enn", "font.size": 9})
    figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3.3), layout="constrained")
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
    for axes in (left, right):
        axes.legend(frameon=False)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(PLOT, metadata={"Date": None})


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


def compare_models() -> None:
    rows = []
    for title, model, calibrated, domain in [
        ("Hotels, calibrated", "hotels", "hotels_grouped", "hotels"),
        ("Hotels, no labeled groups", "hotels", "hotels", "hotels"),
        ("Hotels at a share of 0.1, calibrated", "hotels_skewed", "hotels_skewed_grouped", "hotels"),
        ("Clothing, calibrated", "clothing", "clothing_grouped", "clothing"),
        ("Built-in on hotels, untouched", "sentiment", "sentiment", "hotels"),
        ("Built-in on hotels, calibrated", "sentiment", "sentiment_grouped", "hotels"),
    ]:
        test = scored(model, load(f"{domain}/test"))
        real, shifted = evaluate(calibrated, test), evaluate(calibrated, drawn(test))
        by_size = " / ".join(f"{real['auto', size].coverage:.0%}" for size in SIZES)
        junk = " / ".join(with_junk(model, calibrated, test))
        rows.append([title, real["auto", "all"], by_size, shifted["auto", "all"], junk])
    show(["Model", "Real groups", "Coverage by size", "Drawn groups", "With news text"], rows)


def main() -> None:
    prepare("hotels", "hotels")
    prepare("hotels_skewed", "hotels", positive_share=0.1)
    prepare("clothing", "clothing")
    calibrate("sentiment", "hotels", "sentiment_grouped")
    print(f"Mean error / coverage at level {LEVEL} / mean width\n")
    compare_methods()
    compare_models()


if __name__ == "__main__":
    main()
