"""Writes tests/model/fixtures/words.json: scikit-learn's probabilities on two small cases."""

import json
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB

PENALTY = 0.5
DOCUMENTS, WORDS = 30, 10


def case(classes: int) -> dict[str, object]:
    random = np.random.default_rng(classes)
    labels = random.integers(classes, size=DOCUMENTS)
    counts = random.poisson(random.uniform(0.3, 1.5, (classes, WORDS))[labels])
    models = {
        "mnb": MultinomialNB(alpha=PENALTY),
        "logistic": LogisticRegression(
            l1_ratio=1, C=1 / PENALTY, solver="saga", tol=1e-10, max_iter=10**6, random_state=0
        ),
    }
    return {"counts": counts.tolist(), "labels": labels.tolist(), "penalty": PENALTY} | {
        name: model.fit(counts, labels).predict_proba(counts).round(5).tolist()
        for name, model in models.items()
    }


if __name__ == "__main__":
    text = json.dumps([case(2), case(3)], separators=(",", ":"))
    Path("tests/model/fixtures/words.json").write_text(text + "\n")
