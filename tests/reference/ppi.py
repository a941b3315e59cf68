"""Writes tests/prevalence/ppi_cases.json: tables of strengths and labels, and ppi-python's answers."""

import json
from pathlib import Path

import numpy as np
from ppi_py import ppi_mean_ci, ppi_mean_pointestimate

LEVEL = 0.9


def case(classes: int, separation: float, checked: int, seed: int) -> dict[str, object]:
    """The first `checked` rows are the labeled sample, and the others the unlabeled one."""
    random = np.random.default_rng(seed)
    truth = random.integers(classes, size=150)
    logits = random.normal(size=(150, classes)) + separation * np.eye(classes)[truth]
    alpha = 1 + np.round(3 * np.exp(logits))
    p = alpha / alpha.sum(1, keepdims=True)
    answers = []
    for k in range(classes):
        samples = ((truth[:checked] == k).astype(float), p[:checked, k], p[checked:, k])
        ends = ppi_mean_ci(*samples, alpha=1 - LEVEL)
        answers.append([np.asarray(it).item() for it in (ppi_mean_pointestimate(*samples), *ends)])
    return {
        "alpha": alpha.astype(int).tolist(),
        "checked": truth[:checked].tolist(),
        "answers": answers,
    }


if __name__ == "__main__":
    cases = [case(2, 2.0, 40, 0), case(2, -1.0, 30, 1), case(4, 1.5, 60, 2)]
    Path("tests/prevalence/ppi_cases.json").write_text(
        json.dumps(cases, separators=(",", ":")) + "\n"
    )
