"""A public classifier of reviews gives stars to texts that have none: words and short sentences."""

import functools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from steps import kept
from transformers import AutoModelForSequenceClassification, AutoTokenizer

TEACHER = os.environ.get("ENN_TEACHER", "nlptown/bert-base-multilingual-uncased-sentiment")
TEXTS_PER_FILE = 2000
TEXTS_PER_BATCH = 64


@functools.cache
def load() -> tuple[Any, Any]:
    model = AutoModelForSequenceClassification.from_pretrained(TEACHER, dtype=torch.bfloat16)
    return AutoTokenizer.from_pretrained(TEACHER), model.eval()


@torch.no_grad()
def ask(texts: Sequence[str]) -> np.ndarray:
    tokenizer, model = load()
    ids = tokenizer(list(texts), truncation=True, max_length=64).input_ids
    order = np.argsort([len(it) for it in ids], kind="stable")
    stars = np.zeros((len(texts), 5), np.float32)
    for start in range(0, len(order), TEXTS_PER_BATCH):
        places = order[start : start + TEXTS_PER_BATCH]
        batch = tokenizer.pad({"input_ids": [ids[i] for i in places]}, return_tensors="pt")
        stars[places] = model(**batch).logits.float().softmax(1).numpy()
    return stars


def stars_of(texts: Sequence[str]) -> np.ndarray:
    """The probabilities of one to five stars, in a row for each text."""
    parts = [texts[i : i + TEXTS_PER_FILE] for i in range(0, len(texts), TEXTS_PER_FILE)]
    return np.concatenate([kept("teacher", it, functools.partial(ask, it)) for it in parts])
