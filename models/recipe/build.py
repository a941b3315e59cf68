"""Trains the readers, and writes the folders of the nine models that have them.

Usage: build.py [FOLDER]. By default the folder is `models`. Run it with `make model`.
"""

import hashlib
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ngrams
import numpy as np
import readers
import rows
import steps
import tuned
import written
from readers import Cascade, Fast, Slow
from safetensors.numpy import save
from settings import Development, VacuityScale

import themes

ROWS_PER_KIND = min(700, rows.MOST)
# The multilingual encoder is twice as slow, and reads every row.
MULTILINGUAL_ROWS_PER_KIND = min(200, rows.MOST)
FLAGGED_BY_CASCADE = 0.05
FLAGGED_BY_MULTILINGUAL = 0.03

# As in Keith and O'Connor 2018, three stars count as negative.
SIDES = [0, 0, 0, 1, 1]


@dataclass(frozen=True)
class Reader:
    # The folders of its two tasks. Its own files go in the first.
    stars: str
    sentiment: str
    logits: Callable[[list[str]], np.ndarray]
    scale: VacuityScale
    # The rows on which its scales were chosen.
    dev: Development
    # The reader's part of the manifest.
    fields: dict[str, Any]
    own_files: dict[str, bytes]
    other_files: dict[str, bytes]


def head(weight: np.ndarray, bias: np.ndarray) -> dict[str, np.ndarray]:
    parts = {"head.output.weight": weight.T, "head.output.bias": bias}
    return {name: np.ascontiguousarray(it, np.float32) for name, it in parts.items()}


def of_fast(fast: Fast, scale: VacuityScale, dev: Development) -> Reader:
    table = {"ngrams.keys": fast.vocabulary.keys, "ngrams.weight": fast.table}
    files = {
        "model.safetensors": save(table | {"ngrams.slots": np.uint32([ngrams.SLOTS])}),
        "tokenizer.json": b'{"type":"pg_enn_ngrams","version":1}',
        "trained.safetensors": save(head(np.eye(5), np.zeros(5))),
    }
    fields = {"architecture": "ngrams", "pooling": "state", "max_tokens": 512}
    return Reader("stars_fast", "sentiment_fast_2", fast.logits, scale, dev, fields, files, {})


def files_of(slow: Slow) -> tuple[dict[str, bytes], dict[str, bytes]]:
    """What was trained, and the backbone."""
    adapters = {name: it.numpy() for name, it in slow.tuned.adapters().items()}
    backbone = {it: (slow.tuned.folder / it).read_bytes() for it in tuned.BACKBONE_FILES}
    return {"trained.safetensors": save(adapters | head(slow.weight, slow.bias))}, backbone


def of_cascade(cascade: Cascade, fast: Reader, dev: Development) -> Reader:
    own, others = files_of(cascade.slow)
    others["reader.safetensors"] = fast.own_files["model.safetensors"]
    fields = {"pooling": "mean", "truncation": "middle", "max_tokens": tuned.MAX_TOKENS}
    fields["cascade"] = {
        "min_margin": readers.MIN_MARGIN,
        "sides": SIDES,
        "max_vacuity_log_odds": readers.MAX_SURE_VACUITY_LOG_ODDS,
        "reader": cascade.fast_scale.to_json(),
        "encoder": cascade.slow_scale.to_json(),
    }
    scale = VacuityScale.fit(cascade.logits(dev.texts), dev, FLAGGED_BY_CASCADE)
    return Reader("stars", "sentiment_3", cascade.logits, scale, dev, fields, own, others)


def of_multilingual(slow: Slow, dev: Development) -> Reader:
    fields = {"pooling": "mean", "truncation": "middle", "max_tokens": tuned.MAX_TOKENS}
    scale = VacuityScale.fit(slow.logits(dev.texts), dev, FLAGGED_BY_MULTILINGUAL)
    names = ("stars_multilingual", "sentiment_multilingual")
    return Reader(*names, slow.logits, scale, dev, fields, *files_of(slow))


def calibration(outcomes: np.ndarray, shares: list[float]) -> dict[str, Any]:
    """That of a general model, which has only counts of held-out rows. `outcomes` has the true class
    of each, its label, and whether it is flagged. `make model` then fits a prior to the model."""
    is_true, is_chosen = (np.eye(len(shares), dtype=bool)[outcomes[:, i]] for i in (0, 1))
    is_kept = outcomes[:, 2:] == 0
    counts = {
        "kept": is_kept & is_true,
        "flagged": ~is_kept & is_true,
        "hits": is_kept & is_chosen & is_true,
        "false_hits": is_kept & is_chosen & ~is_true,
    }
    offsets = [0.0] * len(shares)
    return {
        "scale": {"of_evidence": True, "train_prior": shares, "slope": 1.0, "offsets": offsets},
        "held_out": [
            {name: int(it[:, i].sum()) for name, it in counts.items()} for i in range(len(shares))
        ],
        "has_groups": False,
        "prior": "general",
        "fit": None,
        "used_rows": [],
    }


def write_manifest(folder: Path, fields: dict[str, Any], files: dict[str, bytes]) -> None:
    pinned = {
        name: {"sha256": hashlib.sha256(content).hexdigest(), "bytes": len(content)}
        for name, content in sorted(files.items())
    }
    manifest = {"format": 3, "activation": "exp", "clean": True, "ood_threshold": 0.5}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "manifest.json").write_text(
        json.dumps(manifest | fields | {"files": pinned}, indent=2) + "\n"
    )


def write(reader: Reader, folder: Path) -> None:
    tasks: dict[str, dict[str, Any]] = {
        reader.stars: {"labels": list("12345"), "positive": None},
        reader.sentiment: {"labels": ["negative", "positive"], "positive": 1, "merged": SIDES},
    }
    logits = reader.logits(reader.dev.texts)
    for name, task in tasks.items():
        classes = np.array(task.get("merged", range(5)))
        members = np.eye(classes.max() + 1)[classes]
        labels, is_flagged = (np.exp(logits) @ members).argmax(1), reader.scale.log_odds(logits) > 0
        outcomes = np.c_[classes[reader.dev.stars - 1], labels, is_flagged]
        fields = task | reader.fields | {"fading": reader.scale.to_json()}
        fields["calibration"] = calibration(outcomes, (reader.dev.shares() @ members).tolist())
        write_manifest(folder / name, fields, reader.own_files | reader.other_files)
    for name, content in reader.own_files.items():
        (folder / reader.stars / name).write_bytes(content)


def files_of_themes(model: themes.Model, fast: Reader) -> dict[str, bytes]:
    reader = model.reader
    files = {it: (reader.frozen.encoder.folder / it).read_bytes() for it in tuned.BACKBONE_FILES}
    files |= {"reader.safetensors": fast.own_files["model.safetensors"]} if reader.fast else {}
    files |= {"trained.safetensors": save(head(reader.head[:-1], reader.head[-1]))}
    return files | {"themes.json": themes.file_of(model)}


def write_themes(model: themes.Model, fast: Reader, folder: Path) -> None:
    files, scale = files_of_themes(model, fast), model.scale.to_json()
    # Only a model that is trained on a user's rows has a distance from them.
    scale["distance"] = {"mean": 0.0, "deviation": 1e9}
    shares = (np.bincount(model.outcomes[:, 0], minlength=4) + 1) / (len(model.outcomes) + 4)
    fields: dict[str, Any] = {
        "labels": themes.LABELS,
        "positive": None,
        "pooling": "mean",
        "fading": scale,
    }
    fields |= {
        "max_tokens": themes.MAX_TOKENS,
        "calibration": calibration(model.outcomes, shares.tolist()),
    }
    fields["themes"] = {"encodes_clauses": model.reader.encodes_clauses, "own": []}
    write_manifest(folder, fields, files)
    for name in ("trained.safetensors", "themes.json"):
        (folder / name).write_bytes(files[name])


def english(
    reviews: dict[str, rows.Rows], outliers: dict[str, list[str]]
) -> tuple[Fast, list[Reader]]:
    dev, encoder = Development.sample(ROWS_PER_KIND), tuned.english(reviews, outliers)
    inputs = ([it.texts for it in reviews.values()], outliers, dev.texts)
    fitted = steps.kept("ngrams", inputs, lambda: Fast.fit(reviews, outliers, dev))
    cascade = Cascade.fit(fitted, encoder, reviews, outliers, dev)
    fast = of_fast(fitted, cascade.fast_scale, dev)
    return fitted, [fast, of_cascade(cascade, fast, dev)]


def multilingual(reviews: dict[str, rows.Rows], outliers: dict[str, list[str]]) -> Reader:
    dev = Development.sample(MULTILINGUAL_ROWS_PER_KIND)
    encoder = tuned.multilingual(reviews, outliers)
    abroad = rows.of_written(written.rated("other_languages.txt"))
    return of_multilingual(Slow.fit(encoder, reviews | {"abroad": abroad}, outliers, dev), dev)


def build(folder: Path) -> tuple[list[Reader], dict[str, themes.Model]]:
    reviews, outliers = rows.reviews(), rows.outliers()
    fast, built = english(reviews, outliers)
    built.append(multilingual(reviews, outliers))
    for reader in built:
        write(reader, folder)
    of_themes = themes.models(fast, reviews, outliers)
    for name, model in of_themes.items():
        write_themes(model, built[0], folder / name)
    return built, of_themes


if __name__ == "__main__":
    build(Path(sys.argv[1]) if sys.argv[1:] else steps.MODELS)
