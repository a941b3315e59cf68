"""The two constants of the nearest training row, varied on the development tasks.

Three edited copies of an exported model each give one signal of a text's strangeness. They are then
combined for each weight of the distance, and each lead of the density.
"""

import hashlib
import itertools
import json
import tempfile
from pathlib import Path

import numpy as np
import safetensors.numpy
from common import psql, scored, show
from detection import detection, scores
from numpy.typing import NDArray
from scipy.special import logit
from strangers import task

TASKS = ["dev_lengths", "dev_labels", "dev_intents"]
SIGNALS = ["evidence", "density", "nearest"]
WEIGHTS, LEADS = [1, 2, 4], [0, 1, 2]


def keep_only(signal: str, folder: Path) -> None:
    """Edits a model's files, so that the log-odds of its vacuity are linear in one signal."""
    manifest = json.loads((folder / "manifest.json").read_text())
    # An alarm so far away keeps every text below where the log-odds level off.
    manifest["fading"] |= {"alarm": 50, "slope": 0.1}
    muted = "distance" if signal == "evidence" else "lack_of_evidence"
    manifest["fading"][muted]["deviation"] = 1e9
    if signal == "density":
        del manifest["files"]["neighbours.safetensors"]
    if signal == "nearest":
        tensors = safetensors.numpy.load_file(folder / "density.safetensors")
        file = safetensors.numpy.save({name: 0 * tensor for name, tensor in tensors.items()})
        (folder / "density.safetensors").write_bytes(file)
        entry = {"bytes": len(file), "sha256": hashlib.sha256(file).hexdigest()}
        manifest["files"]["density.safetensors"] = entry
    (folder / "manifest.json").write_text(json.dumps(manifest))


def copy_with(signal: str, model: str) -> str:
    with tempfile.TemporaryDirectory() as name:
        # The server writes there too, and may run as another user.
        Path(name).chmod(0o777)
        psql(f"SELECT enn_export('{model}', '{name}')")
        keep_only(signal, Path(name) / "pg_enn")
        psql(f"SELECT enn_import('{model}_{signal}', '{name}')")
    return f"{model}_{signal}"


def standardised(pair: list[NDArray[np.float64]]) -> list[NDArray[np.float64]]:
    """The familiar rows, which come first, stand in for the model's validation rows."""
    return [(values - pair[0].mean()) / pair[0].std() for values in pair]


def aurocs(name: str) -> dict[str, float]:
    chosen = task(name)
    model = chosen.model("default", seed=0)
    copies = [copy_with(signal, model) for signal in SIGNALS]
    by_pair = []
    for pair in chosen.pairs:
        evidence, density, nearest = (
            standardised([logit(scores(scored(copy, rows))) for rows in pair]) for copy in copies
        )
        settings = {"the density alone": (1, density)}
        for weight, lead in itertools.product(WEIGHTS, LEADS):
            larger = [np.maximum(a, b + lead) for a, b in zip(density, nearest, strict=True)]
            settings[f"weight {weight}, lead {lead}"] = weight, standardised(larger)
        by_pair.append(
            {
                setting: detection(*(a + weight * b for a, b in zip(evidence, far, strict=True)))[1]
                for setting, (weight, far) in settings.items()
            }
        )
    return {setting: float(np.mean([it[setting] for it in by_pair])) for setting in by_pair[0]}


if __name__ == "__main__":
    by_task = [aurocs(name) for name in TASKS]
    figures = {setting: [it[setting] for it in by_task] for setting in by_task[0]}
    rows = [[k, *(f"{x:.1f}" for x in [*row, np.mean(row)])] for k, row in figures.items()]
    show(["AUROC", *TASKS, "Mean"], rows)
