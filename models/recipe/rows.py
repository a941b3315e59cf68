"""The rows that the readers learn from."""

import collections
import os
import random
from dataclasses import dataclass

import numpy as np
import public
import teacher
import written
from features import cleaned

STARS = np.arange(1, 6)
# No source may define what a review looks like, and none is mostly praise.
ROWS_PER_STAR = 2500
# A trial of the recipe takes only this many rows of each source.
MOST = int(os.environ.get("ENN_ROWS", "1000000000"))
MIXED = np.array([0.02, 0.14, 0.36, 0.42, 0.06])


@dataclass(frozen=True)
class Rows:
    texts: list[str]
    # The probabilities of one to five stars, in a row for each text.
    stars: np.ndarray


def spread(stars: float) -> np.ndarray:
    """A rating that a model gave is only roughly the one that the writer would give."""
    weights = np.exp(-0.5 * ((STARS - stars) / 0.55) ** 2)
    return np.asarray(weights / weights.sum())


def of_written(rated: list[written.Rated]) -> Rows:
    return Rows([text for text, _ in rated], np.array([spread(stars) for _, stars in rated]))


def of_public(name: str) -> Rows:
    by_stars = collections.defaultdict(list)
    for row in public.read(name):
        by_stars[int(row["stars"])].append(cleaned(row["text"]))
    most = ROWS_PER_STAR * 5 // len(by_stars)
    chosen = [(it, n) for n, texts in by_stars.items() for it in public.shuffled(texts)[:most]]
    return Rows([text for text, _ in chosen], np.eye(5)[[stars - 1 for _, stars in chosen]])


def reviews() -> dict[str, Rows]:
    sources = {name: of_public(name) for name in public.REVIEWS}
    sentences, mixed = public.sentences(), written.mixed()
    labeled = public.read("sentiment_sentences/all")
    sides = [(it["text"], 4.6 if it["label"] == "positive" else 1.6) for it in labeled]
    sources |= {
        "sentences": Rows(list(map(cleaned, sentences)), teacher.stars_of(sentences)),
        "sentiment_sentences": of_written(sides),
        "written/reviews": of_written(written.reviews()),
        "written/composed": of_written(written.composed()),
        "written/stories": of_written(written.stories()),
        "written/lexicon": of_written(list(written.lexicon().items())),
        "written/idioms": of_written(written.idioms()),
        "written/mixed": Rows(mixed, np.tile(MIXED, (len(mixed), 1))),
    }
    return {name: Rows(it.texts[:MOST], it.stars[:MOST]) for name, it in sources.items()}


def mix_of(source: str) -> int:
    """Numbers the mixes of stars. A public source has its own, which its words must not learn."""
    with_own_mix = [*public.REVIEWS, "sentences", "sentiment_sentences"]
    return with_own_mix.index(source) + 1 if source in with_own_mix else 0


def outliers() -> dict[str, list[str]]:
    sources = {
        "encyclopedia": public.shuffled(public.texts("wikitext2/sentences")),
        "requests": public.shuffled(public.texts("clinc150/train"))[:3000],
        "news_and_captions": written.news_and_captions(),
        "not_reviews": written.not_reviews(),
        "placeholders": written.placeholders(),
    }
    return {name: texts[:MOST] for name, texts in sources.items()}


def with_digressions(texts: list[str]) -> list[str]:
    """The texts after sentences of an encyclopedia, as a review of a book may begin.

    They teach that a strange topic alone is no reason for a flag.
    """
    chance, sentences = random.Random(0), public.texts("wikitext2/sentences")
    return [
        " ".join([*chance.choices(sentences, k=1 + min(len(it) // 120, 4)), it]) for it in texts
    ]
