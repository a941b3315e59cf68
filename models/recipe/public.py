"""The public data that a built-in model may learn from, and the data that chooses its settings."""

import collections
import csv
import functools
import gzip
import re
import zlib
from collections.abc import Iterable

from steps import DATA

REVIEWS = [
    "open_reviews/apps",
    "open_reviews/booking_hotels",
    "open_reviews/cebab_restaurants",
    "open_reviews/disneyland",
    "open_reviews/fine_foods",
    "open_reviews/ice_cream",
    "open_reviews/recipes",
    "open_reviews/skytrax_lounges",
    "open_reviews/skytrax_seats",
    "clothing/train",
    "clothing/calibrate",
]
# These have no stars, but tell of things that the others do not.
UNRATED = ["open_themes/phones_roast", "open_themes/restaurants_mams"]

SENTENCES_PER_SOURCE = 1200
WORDS = 16000


@functools.cache
def read(name: str) -> list[dict[str, str]]:
    with gzip.open(DATA / f"{name}.csv.gz", "rt", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def texts(name: str) -> list[str]:
    return [row["text"] for row in read(name)]


def shuffled(items: Iterable[str]) -> list[str]:
    """The distinct items, in an order that depends on nothing but themselves."""
    return sorted(set(items), key=lambda it: (zlib.crc32(it.encode()), it))


def sentences() -> list[str]:
    """Short sentences of the reviews, as many of those under four stars as of the others.

    Many real reviews are a single line, and a long review's stars say little of any one line.
    """
    chosen = []
    for name in [*REVIEWS, *UNRATED]:
        sides: dict[bool, list[str]] = collections.defaultdict(list)
        for row in read(name):
            pieces = re.split(r"(?<=[.!?])\s+", row["text"])
            sides[int(row.get("stars", 0)) > 3] += [it for it in pieces if 8 <= len(it) <= 80]
        for pieces in sides.values():
            chosen += shuffled(pieces)[: SENTENCES_PER_SOURCE // len(sides)]
    return shuffled(chosen)


def words() -> list[str]:
    """The words that are in the most texts, of the reviews and of an encyclopedia."""
    counts: collections.Counter[str] = collections.Counter()
    for name in [*REVIEWS, *UNRATED, "wikitext2/sentences"]:
        for text in texts(name):
            counts.update(set(re.findall(r"\b[a-z]{3,}\b", text)))
    return sorted(counts, key=lambda word: (-counts[word], word))[:WORDS]
