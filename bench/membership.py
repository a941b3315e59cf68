"""Whether vacuity tells a model's training rows from like rows, and how well it finds unseen labels.

Arguments: tasks to run, out of labels, dev_labels and sst2, each perhaps with a number of rows, as in
sst2:300; and any models to keep to. A bag of words has no vacuity, so its OOD score stands in.
"""

import sys

from common import load, scored, show, some_rows, train
from detection import detection, scores
from strangers import task

TASKS = ["labels", "sst2:2000", "sst2:300", "sst2:100"]
MODELS = {"default": None, "ngrams": "ngrams", "gru": "gru", "bag_of_words": "bag_of_words"}


def tables(name: str) -> tuple[str, str, str | None]:
    """The labeled rows, like rows that were left out, and the rows of unseen labels if there are any."""
    name, _, size = name.partition(":")
    if name == "sst2":
        labeled, like, unseen = load("sst2/train"), load("sst2/dev"), None
    else:
        chosen = task(name)
        labeled, (like, unseen) = chosen.labeled, chosen.pairs[0]
    return some_rows(labeled, int(size)) if size else labeled, like, unseen


def cell(name: str, kind: str) -> str:
    labeled, like, unseen = tables(name)
    model = f"{labeled}_{kind}_0"
    train(model, labeled, MODELS[kind], seed=0)
    members, others = (scores(scored(model, it)) for it in (some_rows(labeled, 2000), like))
    result = f"{detection(members, others)[1] / 100:.2f}"
    if unseen:
        result += f" ({detection(others, scores(scored(model, unseen)))[1]:.1f})"
    print(model, result, file=sys.stderr)
    return result


if __name__ == "__main__":
    names = [word for word in sys.argv[1:] if word not in MODELS] or TASKS
    kinds = [word for word in sys.argv[1:] if word in MODELS] or MODELS
    print("AUC of membership (AUROC on unseen labels)\n")
    show(["Model", *names], [[kind, *(cell(name, kind) for name in names)] for kind in kinds])
