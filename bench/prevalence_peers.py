"""QuaPy's quantifiers, on the probabilities of pg_enn's own opinions."""

from collections import defaultdict
from typing import Self, TypeAlias

import numpy as np
from common import psql
from numpy.typing import NDArray
from quapy.method.aggregative import EMQ, PACC, KDEyML
from sklearn.base import BaseEstimator

Floats: TypeAlias = NDArray[np.float64]


class Given(BaseEstimator):  # type: ignore[misc]
    """A classifier whose features are its probabilities."""

    classes_ = np.array([0, 1])

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, _features: Floats, _labels: Floats) -> Self:
        return self

    def predict_proba(self, features: Floats) -> Floats:
        return features


def groups_of(table: str) -> list[Floats]:
    """For each group, rows of: the probability of positive, the label, and whether it is OOD."""
    groups = defaultdict(list)
    for group, *row in psql(f"""
        SELECT group_id, (a[2] - 1) / greatest(a[1] + a[2] - 2, 1e-30),
               (label = 'positive')::int, enn_is_ood(op)::int
        FROM {table}, enn_alpha(op) AS a"""):
        groups[group].append(row)
    return [np.array(rows, dtype=np.float64) for rows in groups.values()]


def features(rows: Floats) -> tuple[Floats, NDArray[np.int64]]:
    """The probabilities and labels of the rows that pg_enn uses too."""
    kept = rows[rows[:, 2] == 0]
    return np.column_stack([1 - kept[:, 0], kept[:, 0]]), kept[:, 1].astype(np.int64)


def errors(calibration: str, tests: list[str]) -> dict[str, list[float]]:
    """Each peer's mean error on each table, once fitted on all the calibration rows."""
    held_out = features(np.vstack(groups_of(calibration)))
    peers = {
        "PACC": PACC(Given(), fit_classifier=False, val_split=held_out),
        "EMQ": EMQ(Given(), fit_classifier=False, val_split=held_out, exact_train_prev=False),
        "KDEy": KDEyML(Given(), fit_classifier=False, val_split=held_out, random_state=0),
    }
    tables = [groups_of(table) for table in tests]
    found = {}
    for name, peer in peers.items():
        peer.fit(*held_out)
        misses = [[peer.predict(features(g)[0])[1] - g[:, 1].mean() for g in t] for t in tables]
        found[name] = [float(np.abs(miss).mean()) for miss in misses]
    return found
