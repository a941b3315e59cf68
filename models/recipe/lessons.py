"""Which rows an encoder is tuned on. It sees a few of them once, so they are chosen with care."""

import random

import ngrams
import numpy as np
import public
import rows
import steps
import written
from encoder import Lesson
from regression import log_odds
from rows import Rows

# How many times each row of a source is seen, for English and for many languages. A fraction is a sample.
REPEATS = {
    "sentences": (1, 0.5),
    "sentiment_sentences": (1, 0.6),
    "written/reviews": (4, 3),
    "written/composed": (0.7, 0.2),
    "written/stories": (0.25, 0.1),
    "written/lexicon": (2, 1),
    "written/idioms": (0.6, 0.2),
    "written/mixed": (1, 0.4),
    "encyclopedia": (0.05, 0.02),
    "requests": (0.2, 0.1),
    "news_and_captions": (0.25, 0.08),
    "not_reviews": (2, 1),
    "placeholders": (2, 1),
}
PUBLIC_ROWS = (23000, 10500)
DIGRESSIONS = (500, 100)


def worth(reviews: dict[str, Rows]) -> np.ndarray:
    """What a public review teaches for its length. The encoder is asked where n-grams are unsure."""
    vocabulary = ngrams.Vocabulary(reviews, [])
    logits = ngrams.held_out_logits(ngrams.Examples.of(reviews, vocabulary), vocabulary)
    doubt = np.cosh(log_odds(logits) / 2) ** -2
    lengths = np.array([len(text) for it in reviews.values() for text in it.texts])
    return np.asarray((doubt + 0.15) / lengths.clip(80, 450))


def of(reviews: dict[str, Rows], outliers: dict[str, list[str]], is_english: bool) -> list[Lesson]:
    column, chance, everything = 0 if is_english else 1, random.Random(0), {}
    for name, own in reviews.items():
        stars = map(tuple, own.stars.round(3).tolist())
        everything[name] = [
            Lesson(*it, rows.mix_of(name)) for it in zip(own.texts, stars, strict=True)
        ]
    everything |= {name: [Lesson(it, None, 0) for it in own] for name, own in outliers.items()}

    lessons: list[Lesson] = []
    for name, repeats in REPEATS.items():
        source = everything[name]
        lessons += source * int(repeats[column])
        lessons += chance.sample(source, round(len(source) * (repeats[column] % 1)))

    pool = [lesson for name in public.REVIEWS for lesson in everything[name]]
    weights = steps.kept("worth", pool, lambda: worth({it: reviews[it] for it in public.REVIEWS}))
    order = np.argsort(np.random.default_rng(0).exponential(size=len(pool)) / weights)
    lessons += [pool[i] for i in order[: PUBLIC_ROWS[column]]]

    short = [it for it in pool if 60 < len(it.text) < 240]
    short = chance.sample(short, min(DIGRESSIONS[column], len(short) // 10))
    longer = rows.with_digressions([it.text for it in short])
    lessons += [Lesson(text, it.stars, it.mix) for text, it in zip(longer, short, strict=True)]
    if not is_english:
        for text, rating in written.rated("other_languages.txt") * 3:
            lessons.append(Lesson(text, tuple(rows.spread(rating).round(3).tolist()), 0))
    return lessons
