"""Accuracy and detection of out-of-distribution text, with default options.

Arguments: tasks to run, out of trec6, sst2, trec50, clinc150, 20news and sentiment; none for all.
The metrics are scikit-learn's, on the scores that SQL returned.
"""

import sys

import numpy as np
from common import load, psql, scored, show, train, view
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, roc_auc_score, roc_curve

OOD_SETS = ["ood/snli", "ood/imdb", "ood/multi30k", "ood/wmt16", "ood/yelp"]
FAMILIAR_PER_OUTLIER = 5


def scores(table: str) -> NDArray[np.float64]:
    return np.array(psql(f"SELECT enn_ood_score(op) FROM {table}"), dtype=float).ravel()


def detection(familiar: NDArray[np.float64], foreign: NDArray[np.float64]) -> list[float]:
    """FPR90, AUROC and AUPR, in percent."""
    both = np.concatenate([familiar, foreign])
    is_foreign = np.arange(len(both)) >= len(familiar)
    weights = np.where(is_foreign, 1 / len(foreign), FAMILIAR_PER_OUTLIER / len(familiar))
    false_alarms, recall, _ = roc_curve(is_foreign, both, drop_intermediate=False)
    return [
        100 * false_alarms[np.searchsorted(recall, 0.9)],
        100 * roc_auc_score(is_foreign, both),
        100 * average_precision_score(is_foreign, both, sample_weight=weights),
    ]


def report(model: str, test: str, ood_sets: list[str]) -> None:
    """`test` has the columns label and op."""
    print(f"\n## {model}\n")
    familiar = scores(test)
    foreign = {name: scored(model, load(name)) for name in ood_sets}
    figures = np.array([detection(familiar, scores(table)) for table in foreign.values()])
    show(
        ["OOD set", "FPR90", "AUROC", "AUPR"],
        [
            [name, *row.round(2)]
            for name, row in zip([*foreign, "mean"], [*figures, figures.mean(0)], strict=True)
        ],
    )

    kinds = {
        "test": test,
        "correct": f"{test} WHERE enn_label(op) = label",
        "misclassified": f"{test} WHERE enn_label(op) <> label",
    }
    summary = """count(*), round(100 * avg(enn_is_ood(op)::int), 1),
        round(avg(vacuity(op))::numeric, 3), round(avg(dissonance(op))::numeric, 3)"""
    show(
        ["Rows", "Count", "Flagged %", "Mean vacuity", "Mean dissonance"],
        [[k, *psql(f"SELECT {summary} FROM {rows}")[0]] for k, rows in (kinds | foreign).items()],
    )
    right = "avg((enn_label(op) = label)::int)"
    accuracy = psql(
        f"SELECT round(100 * {right}, 1) FROM {test}",
        f"SELECT round(100 * avg(r), 1) FROM (SELECT {right} AS r FROM {test} GROUP BY label) AS c",
    )
    print(f"accuracy {accuracy[0][0]}, balanced {accuracy[1][0]}")


def coarse(part: str, rows: int) -> str:
    """The first rows of TREC, under the six labels before the colon."""
    source = load(f"trec50/{part}")
    query = f"SELECT id, text, split_part(label, ':', 1) AS label FROM {source} WHERE id <= {rows}"
    return view(f"trec6_{part}", query)


def run(task: str) -> None:
    if task == "sentiment":
        # Scored whole, because the prevalence benchmark uses the same opinions.
        reviews = scored(task, load("hotels/test"))
        clear = view("hotels_clear", f"SELECT * FROM {reviews} WHERE stars <> 3")
        report(task, clear, ["ood/snli", "ood/multi30k", "ood/wmt16"])
        return
    if task == "trec6":
        labeled, test, ood_sets = coarse("train", 2000), coarse("test", 500), ["ood/multi30k"]
    else:
        labeled, test = load(f"{task}/train"), load(f"{task}/test")
        ood_sets = ["clinc150/out_of_scope"] if task == "clinc150" else OOD_SETS
    train(task, labeled)
    report(task, scored(task, test), ood_sets)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["trec6", "sst2", "trec50", "clinc150", "20news", "sentiment"]:
        run(name)
