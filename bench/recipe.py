"""The paper's own recipe: pg_enn beside an independent Algorithm 1 in PyTorch, on the same rows.

Arguments: names of PARTS to run; none for all. Two cores can run tiny, tiny_variations and gru.
"""

import collections
import functools
import itertools
import multiprocessing
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from common import DEVICE, ENVIRONMENT, JOBS, SEEDS, load, psql, scored, show, train
from detection import OOD_SETS, detection, scores
from peers import BACKBONE
from tokenizers import Tokenizer

sys.path.append(str(Path(__file__).parent.parent / "tests" / "reference"))
import algorithm_1 as reference

BERT = os.environ.get("ENN_BERT", "google-bert/bert-base-uncased")
TINY = "google/bert_uncased_L-2_H-128_A-2"
# pg_enn holds out ten rows, which is the least that it can.
PAPER = {"loss": "squared", "tuning": "full", "density": False}
PAPER |= {"early_stopping": False, "validation_share": 0.001}
Encode = Callable[[str], list[int]]


@dataclass(frozen=True)
class Setting:
    task: str
    method: str
    # None for MiniLM.
    backbone: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    in_pytorch: bool = False

    @property
    def max_tokens(self) -> int:
        return 100 if self.backbone == "gru" else 150

    @property
    def epochs(self) -> int:
        return 4 if self.backbone == TINY else 10


def by_pg_enn(setting: Setting, model: str, seed: int) -> tuple[float, float]:
    options = PAPER | {"method": setting.method, "max_tokens": setting.max_tokens, "seed": seed}
    options["epochs"] = setting.epochs
    train(model, load(f"{setting.task}/train"), setting.backbone, **options | setting.options)
    test = scored(model, load(f"{setting.task}/test"))
    familiar = scores(test)
    aurocs = [detection(familiar, scores(scored(model, load(name))))[1] for name in OOD_SETS]
    [[accuracy]] = psql(f"SELECT 100 * avg((enn_label(op) = label)::int) FROM {test}")
    return float(np.mean(aurocs)), float(accuracy)


def column(name: str, of: str) -> list[str]:
    return [value for (value,) in psql(f"SELECT {name} FROM {load(of)} ORDER BY id")]


def whole_words(texts: Sequence[str], most: int) -> tuple[Encode, int]:
    """Numbers the 10,000 commonest words that are in two texts or more."""

    def words(text: str) -> list[str]:
        return re.findall(r"[^\W_]+|\S", text.lower())[:most]

    counts = collections.Counter(word for text in texts for word in dict.fromkeys(words(text)))
    known = {word: i for i, (word, n) in enumerate(counts.most_common(10_000), 1) if n > 1}
    return lambda text: [known.get(word, 0) for word in words(text)] or [0], len(known) + 1


def word_pieces(most: int) -> Encode:
    tokenizer = Tokenizer.from_file(str(BACKBONE / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(most)
    return lambda text: list(tokenizer.encode(text).ids)


def batches(rows: int, size: int) -> Iterator[list[int]]:
    order = itertools.chain.from_iterable(torch.randperm(rows).tolist() for _ in itertools.count())
    while True:
        yield list(itertools.islice(order, size))


def by_pytorch(setting: Setting, seed: int) -> tuple[float, float]:
    torch.manual_seed(seed)
    texts, labels = (column(name, f"{setting.task}/train") for name in ("text", "label"))
    names = sorted(set(labels))
    is_gru = setting.backbone == "gru"
    model: reference.Evidential
    if is_gru:
        encode, vocabulary = whole_words(texts, setting.max_tokens)
        model = reference.Gru(vocabulary, len(names))
    else:
        # All three encoders have BERT's vocabulary.
        encode = word_pieces(setting.max_tokens)
        model = reference.Bert(setting.backbone or BACKBONE, len(names))
    # Section 4.3. The GRU has five epochs of its fit alone, and five at a hundredth of the rate.
    size, rate, beta_in, alone = (128, 0.01, 0.1, 0.5) if is_gru else (32, 5e-5, 0.01, 0.3)
    adam = torch.optim.Adam(model.to(DEVICE).train().parameters(), rate, fused=True)
    betas = (float(setting.method == method) for method in ("enn_oe", "enn_ad"))
    trainer = reference.Trainer(model, adam, beta_in, next(betas), next(betas), delta_off=0.01)

    rows, classes = list(map(encode, texts)), torch.tensor(list(map(names.index, labels)))
    outliers = list(map(encode, column("text", "wikitext2/sentences")))
    steps = setting.epochs * len(rows) // size
    draws = zip(range(steps), batches(len(rows), size), batches(len(outliers), size), strict=False)
    for step, chosen, foreign in draws:
        batch = [rows[i] for i in chosen]
        if step < alone * steps:
            trainer.pretrain(batch, classes[chosen])
        else:
            adam.param_groups[0]["lr"] = rate / 100 if is_gru else rate
            trainer.iterate(batch, classes[chosen], [outliers[i] for i in foreign])

    @torch.no_grad()
    def strengths(name: str) -> torch.Tensor:
        ids = list(map(encode, column("text", name)))
        parts = [model(*model.embed(ids[i : i + 256])) for i in range(0, len(ids), 256)]
        return torch.cat(parts).cpu().double()

    model.eval()
    alpha, truth = strengths(f"{setting.task}/test"), column("label", f"{setting.task}/test")
    familiar = reference.vacuity(alpha).numpy()
    aurocs = [detection(familiar, reference.vacuity(strengths(s)).numpy())[1] for s in OOD_SETS]
    right = [names[i] == label for i, label in zip(alpha.argmax(1).tolist(), truth, strict=True)]
    return float(np.mean(aurocs)), 100 * float(np.mean(right))


def run(part: str, job: tuple[int, int]) -> tuple[float, float]:
    number, seed = job
    setting = PARTS[part][number]
    torch.set_num_threads(1)
    # The moments of words that are not seen decay into subnormal numbers, which are slow.
    torch.set_flush_denormal(True)
    if setting.backbone == BERT:
        ENVIRONMENT["PGOPTIONS"] += " -c enn.gpu_memory=6GB"
    if setting.in_pytorch:
        figures = by_pytorch(setting, seed)
    else:
        figures = by_pg_enn(setting, f"{part}_{number}_{seed}", seed)
    print(setting, "seed", seed, figures, file=sys.stderr)
    return figures


def on_both(task: str, method: str, backbone: str | None = None) -> list[Setting]:
    return [Setting(task, method, backbone, in_pytorch=side) for side in (True, False)]


def variations(backbone: str | None = None) -> list[Setting]:
    varied: list[dict[str, Any]] = [{"tuning": "adapter"}, {"beta_ad": 0.1}]
    varied += [{"delta_off": 0.003}, {"delta_off": 0.03}]
    return [Setting("sst2", "enn_ad", backbone, options) for options in varied]


PARTS = {
    "tiny": [*on_both("sst2", "enn_ad", TINY), *on_both("sst2", "enn", TINY)],
    "tiny_variations": variations(TINY),
    "gru": on_both("trec50", "enn_oe", "gru"),
    "gru_others": [*on_both("20news", "enn_oe", "gru"), *on_both("sst2", "enn_oe", "gru")],
    "minilm": [*on_both("sst2", "enn_ad"), *on_both("sst2", "enn"), *variations()],
    "bert": [Setting("sst2", method, BERT) for method in ("enn_ad", "enn")],
}


def report(part: str) -> None:
    settings = PARTS[part]
    tasks = {f"{it.task}/{rows}" for it in settings for rows in ("train", "test")}
    for name in [*tasks, *OOD_SETS, "wikitext2/sentences"]:
        load(name)
    jobs = itertools.product(range(len(settings)), SEEDS)
    with multiprocessing.Pool(JOBS, maxtasksperchild=1) as pool:
        figures = np.array(pool.map(functools.partial(run, part), jobs, chunksize=1))
    rows = []
    for it, seeds in zip(settings, figures.reshape(len(settings), -1, 2), strict=True):
        cells = [f"{x.mean():.1f} ({x.min():.1f} to {x.max():.1f})" for x in seeds.T]
        side = "PyTorch" if it.in_pytorch else "pg_enn"
        rows.append([side, it.task, it.method, it.options or "", *cells])
    show([part, "Task", "Method", "Varied", "AUROC", "Accuracy"], rows)


if __name__ == "__main__":
    for argument in sys.argv[1:] or PARTS:
        report(argument)
