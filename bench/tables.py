"""Hu and Khan's tables: each method's mean FPR90 / AUROC / AUPR over the five OOD sets.

Arguments: the table (gru, minilm or bert), then any tasks and methods to keep to, and perhaps a
number of rows. With a number each task trains on that many, and is tested on a fifth as many.
"""

import os
import sys

import numpy as np
from common import ENVIRONMENT, load, psql, scored, show, some_rows, train, view
from detection import OOD_SETS, detection, scores

TASKS = ["20news", "trec50", "sst2"]
BASELINES = ["msp", "mc_dropout", "temperature", "mrc", "oe"]
EVIDENTIAL = ["enn", "enn_oe", "enn_ad", "mix"]
# "default" is pg_enn's own recipe on the same backbone. "squared" is enn_oe with the paper's loss and
# schedule, and "their_words" is enn_oe on words like those of the paper's code.
METHODS = {
    "gru": ["msp", "mc_dropout", "enn", "oe", "enn_oe", "squared", "their_words", "default"],
    "minilm": [*BASELINES, *EVIDENTIAL, "default"],
    "bert": ["mix"],
}
BACKBONES = {"gru": "gru", "bert": os.environ.get("ENN_BERT", "google-bert/bert-base-uncased")}


def options(table: str, task: str, method: str) -> dict[str, object]:
    if method == "default":
        return {}
    chosen: dict[str, object] = {"method": method, "density": False, "clean": False}
    if method in ("squared", "their_words"):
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
        chosen |= {"max_tokens": 150}
    return chosen


def rows_of(name: str, method: str, rows: int | None) -> str:
    table = some_rows(load(name), rows)
    if method != "their_words":
        return table
    # Their code splits at white space alone, and leaves capitals in SST but in no other set. Our GRU
    # splits off punctuation and reads in lower case, so letters stand in for both.
    capital = "x" if name.startswith("sst2") else ""
    text = rf"'{capital}' || regexp_replace(text, '(?<=\w)[^\w\s]+', 'q', 'g') AS text"
    label = "" if name in OOD_SETS else ", label"
    return view(f"{table}_their_words", f"SELECT {text}{label} FROM {table}")


def cell(table: str, task: str, method: str, rows: int | None) -> str:
    model, tested = f"{table}_{task}_{method}_{rows}", rows and rows // 5
    labeled = rows_of(f"{task}/train", method, rows)
    train(model, labeled, BACKBONES.get(table), **options(table, task, method))
    test = scored(model, rows_of(f"{task}/test", method, tested))
    foreign = [scored(model, rows_of(name, method, tested)) for name in OOD_SETS]
    figures = np.array([detection(scores(test), scores(other)) for other in foreign])
    [[accuracy]] = psql(f"SELECT round(100 * avg((enn_label(op) = label)::int), 1) FROM {test}")
    result = " / ".join(f"{mean:.1f}" for mean in figures.mean(0)) + f" ({accuracy})"
    print(model, result, "AUROC by set:", figures[:, 1].round(1), file=sys.stderr)
    return result


def main(table: str, *words: str) -> None:
    tasks = [task for task in TASKS if task in words] or TASKS
    methods = [method for method in METHODS[table] if method in words] or METHODS[table]
    rows = next((int(word) for word in words if word.isdigit()), None)
    if table == "bert":
        # The default is enough, but cuts each batch into many small ones.
        ENVIRONMENT["PGOPTIONS"] += " -c enn.gpu_memory=12GB"
    cells = [[f"`{m}`", *(cell(table, task, m, rows) for task in tasks)] for m in methods]
    print("FPR90 / AUROC / AUPR (accuracy)\n")
    show(["Method", *tasks], cells)


if __name__ == "__main__":
    main(*sys.argv[1:] or ["gru"])
