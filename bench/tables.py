"""Hu and Khan's tables: each method's mean FPR90 / AUROC / AUPR over the five OOD sets.

Arguments: the table (gru, minilm or bert), then any tasks and methods to keep to, and perhaps a
number of rows. With a number each task trains on that many, and is tested on a fifth as many.
"""

import os
import sys

import numpy as np
from common import load, psql, scored, show, some_rows, train, view
from detection import OOD_SETS, detection, scores

TASKS = ["20news", "trec50", "sst2"]
BASELINES = ["msp", "mc_dropout", "temperature", "mrc", "oe"]
EVIDENTIAL = ["enn", "enn_oe", "enn_ad", "mix"]
# "default" is pg_enn's own recipe on the same backbone. "squared" is enn_oe with the paper's loss and
# schedule, and "cased" is enn_oe where only the task's own texts begin with a capital.
METHODS = {
    "gru": ["msp", "mc_dropout", "enn", "oe", "enn_oe", "squared", "cased", "default"],
    "minilm": [*BASELINES, *EVIDENTIAL, "default"],
    "bert": ["mix"],
}
BACKBONES = {"gru": "gru", "bert": os.environ.get("ENN_BERT", "google-bert/bert-base-uncased")}


def options(table: str, task: str, method: str) -> dict[str, object]:
    if method == "default":
        return {}
    chosen: dict[str, object] = {"method": method, "density": False}
    if method in ("squared", "cased"):
        chosen["method"] = "enn_oe"
    if method == "squared" or table == "bert":
        chosen |= {"loss": "squared", "early_stopping": False}
    if table == "gru" and task == "20news":
        # As many words as the paper's GRU reads of these.
        chosen["max_tokens"] = 100
    if table == "bert":
        # Their Table 5.
        beta_in, beta_ad = (0.01, 1) if task == "sst2" else (0, 0.1)
        chosen |= {"beta_in": beta_in, "beta_ad": beta_ad, "tuning": "full", "epochs": 10}
        chosen |= {"max_tokens": 150, "max_memory_mb": 8000}
    return chosen


def own_rows(name: str, method: str, rows: int | None) -> str:
    table = some_rows(load(name), rows)
    # The GRU reads in lower case, so a letter stands in for the capital.
    cased = f"SELECT id, 'x' || text AS text, label FROM {table}"
    return view(f"{table}_cased", cased) if method == "cased" else table


def cell(table: str, task: str, method: str, rows: int | None) -> str:
    model, tested = f"{table}_{task}_{method}_{rows}", rows and rows // 5
    labeled = own_rows(f"{task}/train", method, rows)
    train(model, labeled, BACKBONES.get(table), **options(table, task, method))
    test = scored(model, own_rows(f"{task}/test", method, tested))
    foreign = [scored(model, some_rows(load(name), tested)) for name in OOD_SETS]
    means = np.mean([detection(scores(test), scores(other)) for other in foreign], axis=0)
    [[accuracy]] = psql(f"SELECT round(100 * avg((enn_label(op) = label)::int), 1) FROM {test}")
    result = " / ".join(f"{mean:.1f}" for mean in means) + f" ({accuracy})"
    print(model, result, file=sys.stderr)
    return result


def main(table: str, *words: str) -> None:
    tasks = [task for task in TASKS if task in words] or TASKS
    methods = [method for method in METHODS[table] if method in words] or METHODS[table]
    rows = next((int(word) for word in words if word.isdigit()), None)
    cells = [[f"`{m}`", *(cell(table, task, m, rows) for task in tasks)] for m in methods]
    print("FPR90 / AUROC / AUPR (accuracy)\n")
    show(["Method", *tasks], cells)


if __name__ == "__main__":
    main(*sys.argv[1:] or ["gru"])
