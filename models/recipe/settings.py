"""What is chosen on kinds of business that no reader learned from: a few scales and thresholds."""

from dataclasses import dataclass

import numpy as np
import public
from features import cleaned
from regression import SHAPES, cross_entropy, lack_of_evidence, minimise
from steps import DATA

TYPICAL_VACUITY = 0.01
MAX_VACUITY_LOG_ODDS = 8.0


@dataclass(frozen=True)
class Development:
    texts: list[str]
    stars: np.ndarray
    kinds: np.ndarray

    @staticmethod
    def sample(rows_per_kind: int) -> "Development":
        files = sorted((DATA / "dev_reviews").glob("*.csv.gz"))
        names = [f"dev_reviews/{it.name.split('.')[0]}" for it in files] + ["hotels/calibrate"]
        rows = []
        for name in names:
            stars = {row["text"]: int(row["stars"]) for row in public.read(name)}
            chosen = public.shuffled(stars)[:rows_per_kind]
            rows += [(cleaned(text), stars[text], name) for text in chosen]
        texts, ratings, kinds = zip(*rows, strict=True)
        return Development(list(texts), np.array(ratings), np.array(kinds))

    def weights(self) -> np.ndarray:
        """Every kind counts the same."""
        _, kinds, sizes = np.unique(self.kinds, return_inverse=True, return_counts=True)
        return np.asarray(1 / sizes[kinds] / len(sizes), np.float32)

    def shares(self) -> np.ndarray:
        return np.bincount(self.stars - 1, self.weights(), minlength=5)


def to_stars(
    readings: np.ndarray, rows: Development, weights: np.ndarray, offsets: np.ndarray | float = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Fits seven numbers: the scales of a reader's two, and the stars' biases. It gives the map
    from the two to the logits, and the biases. Both are centred, to leave the evidence alone."""
    targets, weights = np.eye(5, dtype=np.float32)[rows.stars - 1], weights / weights.sum()

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        logits = readings * (1 + point[:2]) @ SHAPES + point[2:] + offsets
        value, errors = cross_entropy(logits, targets, weights)
        gradient = np.r_[(errors @ SHAPES.T * readings).sum(0), errors.sum(0)]
        return value + 5e-5 * point @ point, gradient + 1e-4 * point

    point = minimise(loss, 7, 60)
    shapes = SHAPES - SHAPES.mean(1, keepdims=True)
    return (1 + point[:2, None]) * shapes, point[2:] - point[2:].mean()


@dataclass(frozen=True)
class VacuityScale:
    """As src/model/vacuity.rs has it, for a model that has no density."""

    alarm: float
    slope: float

    @staticmethod
    def fit(logits: np.ndarray, rows: Development, flagged: float) -> "VacuityScale":
        lack, weights = lack_of_evidence(logits), rows.weights()
        levels = [0.5, 1 - flagged]
        median, alarm = np.quantile(lack, levels, weights=weights, method="inverted_cdf")
        slope = np.log(1 / TYPICAL_VACUITY - 1) / max(alarm - median, 0.1)
        return VacuityScale(float(alarm), float(slope))

    def log_odds(self, logits: np.ndarray) -> np.ndarray:
        line = self.slope * (lack_of_evidence(logits) - self.alarm)
        return np.asarray(line / np.hypot(line.clip(0) / MAX_VACUITY_LOG_ODDS, 1))

    def to_json(self) -> dict[str, object]:
        plain = {"mean": 0.0, "deviation": 1.0}
        return {"lack_of_evidence": plain, "distance": plain, **vars(self)}
