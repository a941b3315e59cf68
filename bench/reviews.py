"""The built-in models on kinds of business that they were not trained on.

Arguments: `dev` or `test`, then the models to measure, as NAME or NAME:VERSION. By default these are
the built-in ones, and `peer` is the classifier that taught them. Settings are chosen on `dev` alone.
"""

import sys

import numpy as np
from common import BUILT_IN, import_peer, kinds, load, psql, scored, show, some_rows
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

FOREIGN = {
    "dev": ["trec50/train", "20news/train"],
    "test": ["ood/snli", "ood/multi30k", "ood/wmt16"],
}
WRAPPED_ROWS = 500
# Each is an expression of `text`.
WRAPPERS = {
    "Markup": """'<div class="review"><p style="font-size:14px">'
        || replace(replace(replace(text, '&', '&amp;'), '<', '&lt;'), '"', '&quot;') || '</p></div>'""",
    "Mail headers": """E'From: guest@example.com\\nTo: desk@example.org\\nDate: Mon, 3 Jun 2024 10:02:11'
        || E' +0000\\nMessage-ID: <' || id || E'@example.com>\\nContent-Type: text/plain\\n\\n' || text""",
}


def figures(model: str, table: str) -> list[float]:
    """Balanced accuracy without the three-star rows, AUC with them, and the share flagged."""
    query = "SELECT stars, enn_probability(op, 'positive'), enn_is_ood(op)::int FROM "
    # The expected probability shrinks toward a half with vacuity, as a user would see it.
    stars, p, flagged = np.array(psql(query + scored(model, table)), dtype=float).T
    clear = stars != 3
    balanced = balanced_accuracy_score(stars[clear] > 3, p[clear] > 0.5)
    return [100 * balanced, 100 * roc_auc_score(stars > 3, p), 100 * flagged.mean()]


def flagged(model: str, table: str) -> str:
    [[share]] = psql(f"SELECT 100 * avg(enn_is_ood(op)::int) FROM {scored(model, table)}")
    return f"{float(share):.1f}"


def changed_labels(model: str, table: str, wrapper: str) -> str:
    """The percentage of labels that change when each text is wrapped."""
    [[share]] = psql(f"""
        SELECT 100 * avg((enn_label(op) <> enn_label(
            enn_opinion({wrapper}, enn_model(op), enn_version(op))))::int)
        FROM {scored(model, table)}""")
    return f"{float(share):.1f}"


def main(part: str = "test", *models: str) -> None:
    tables = kinds(part)
    models = models or (*BUILT_IN, "peer")
    if "peer" in models:
        import_peer()
        # The peer is slow, so all the models are compared on 400 rows of each kind.
        tables = {kind: some_rows(table, 400) for kind, table in tables.items()}
    found = {model: np.array([figures(model, it) for it in tables.values()]) for model in models}
    print("Balanced accuracy / AUC / flagged\n")
    cells = [
        [" / ".join(f"{x:.1f}" for x in row) for row in (*own, own.mean(0))]
        for own in found.values()
    ]
    show(["Kind", *models], zip([*tables, "mean"], *cells, strict=True))

    ours = [model for model in models if model != "peer"]
    foreign = {name: some_rows(load(name), 2000) for name in FOREIGN[part]}
    rows = [
        [f"Flagged of {name}", *(flagged(it, rows) for it in ours)]
        for name, rows in foreign.items()
    ]
    sample = some_rows(load("hotels/calibrate" if part == "dev" else "hotels/test"), WRAPPED_ROWS)
    for name, wrapper in WRAPPERS.items():
        rows.append(
            [f"{name}, labels changed", *(changed_labels(it, sample, wrapper) for it in ours)]
        )
    show(["Percent", *ours], rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
