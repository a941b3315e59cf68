"""Rows from the files of `text/`. Their texts and their stars are model-written."""

import collections
import csv
import random
import re
from collections.abc import Iterator
from pathlib import Path

TEXT = Path(__file__).parent / "text"
THINGS = (
    "{place|hotel|restaurant|product|app|company|service|book|shop|team|course|store|clinic|phone|"
    "tour|seller|gym|bank|software|item|brand|salon|garage|film|school|job|website|device|game|car}"
)

# A text, and its stars. Between whole numbers, the stars are shared by the two.
Rated = tuple[str, float]

# The clauses that make up a review of so many stars. A trouble comes before every verdict alike,
# so it is no evidence of any.
PLOTS = {
    4.9: ["trouble relief", "trouble trouble relief", "trouble trouble trouble relief relief"],
    4.8: ["trouble relief praise", "praise trouble trouble relief", "trouble praise praise"],
    4.7: ["praise praise", "praise"],
    3.9: ["praise praise lukewarm", "trouble relief lukewarm praise", "praise lukewarm praise"],
    3.0: ["lukewarm", "trouble lukewarm lukewarm", "lukewarm lukewarm", "lukewarm praise lukewarm"],
    2.1: ["lukewarm blame", "praise blame blame", "trouble lukewarm blame"],
    1.4: ["blame", "trouble blame blame", "blame blame"],
    1.2: ["trouble failure", "trouble trouble failure blame", "trouble trouble failure failure"],
}
REVIEWS_PER_PLOT = 14

STORIES = [
    ("ILLNESS. CURED.", 4.8, 2400),
    ("ILLNESS. UNCURED.", 1.3, 1000),
    ("MISHAP. RESCUED.", 4.8, 1200),
    ("MISHAP. ABANDONED.", 1.2, 500),
]

PARTS = (
    "{food|service|staff|price|location|quality|drinks|design|atmosphere|delivery|room|screen|"
    "story|graphics|pay|doctor|coffee|sound|battery|view|support|seats|acting|breakfast|music}"
)
GOOD = (
    "{great|excellent|lovely|amazing|good|fantastic|superb|wonderful|perfect|brilliant|friendly|"
    "delicious|beautiful|helpful|awesome}"
)
BAD = (
    "{terrible|horrible|poor|bad|dreadful|lousy|disappointing|awful|useless|appalling|rude|slow|"
    "dirty|unhelpful|noisy}"
)
MIXED_FORMS = [
    "{The |}PART {was|is|were} GOOD{ but|, but|, however| and|, though|.} the PART {was|is|were} BAD{.|}",
    "{The |}PART {was|is|were} BAD{ but|, but|, however| and|, though|.} the PART {was|is|were} GOOD{.|}",
    "GOOD PART{,| but|, but|.} BAD PART{.|}",
    "BAD PART{,| but|, but|.} GOOD PART{.|}",
]
MIXED_PER_FORM = 200


def lines(name: str) -> list[str]:
    return (TEXT / name).read_text(encoding="utf-8").splitlines()


def expanded(pattern: str, most: int) -> list[str]:
    """Up to `most` texts of a pattern, in which {a|b} stands for a or b."""
    chance = random.Random(pattern)

    def one() -> str:
        text = pattern
        while "{" in text:
            text = re.sub(r"\{([^{}]*)\}", lambda it: chance.choice(it[1].split("|")), text)
        return " ".join(text.split())

    return list(dict.fromkeys(one() for _ in range(most)))


def table(name: str, delimiter: str) -> list[list[str]]:
    with (TEXT / name).open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file, delimiter=delimiter))


def rated(name: str) -> list[Rated]:
    return [(line[2:], int(line[0])) for line in lines(name) if not line.startswith("#")]


def reviews() -> list[Rated]:
    first = table("plain_reviews.csv", ",")[1:]
    return rated("reviews.txt") + [(text, int(stars)) for _, stars, text in first]


def clauses_by_kind() -> Iterator[dict[str, list[str]]]:
    for path in sorted(TEXT.glob("clauses_*.txt")):
        for kind in path.read_text(encoding="utf-8").split("# ")[1:]:
            roles = (line.split(": ", 1) for line in kind.splitlines()[1:])
            yield {role: clauses.split(" | ") for role, clauses in roles}


def composed() -> list[Rated]:
    """Reviews that are put together from the clauses of one kind of business."""
    chance, rows = random.Random(0), []
    for clauses in clauses_by_kind():
        size = sum(map(len, clauses.values())) / 50
        for stars, plots in PLOTS.items():
            for plot in map(str.split, plots * round(REVIEWS_PER_PLOT * size)):
                counts = collections.Counter(plot)
                drawn = {it: chance.choices(clauses[it], k=n) for it, n in counts.items()}
                text = ". ".join(dict.fromkeys(drawn[role].pop() for role in plot))
                rows.append((text + chance.choice([".", ".", "!", ""]), stars))
    return list(dict.fromkeys(rows))


def stories() -> list[Rated]:
    """Reviews that tell of a trouble. Its end decides their stars, and few tell of one that stayed."""
    names: dict[str, str] = {}

    def written_out(pattern: str) -> str:
        return re.sub(r"\b[A-Z]{4,}\b", lambda name: names[name[0]], pattern)

    for line in lines("stories.txt"):
        if not line.startswith("#"):
            name, alternatives = line.split(": ", 1)
            names[name] = "{" + written_out(alternatives) + "}"
    return [
        (text.replace(" .", "."), stars)
        for pattern, stars, most in STORIES
        for text in expanded(written_out(pattern), most)
    ]


def lexicon() -> dict[str, float]:
    """The stars of words and phrases that are verdicts by themselves."""
    entries: dict[str, float] = {}
    stars = 0.0
    for line in lines("lexicon.txt"):
        if line.startswith("#"):
            stars = float(line[1:])
        else:
            role, items = line.split(": ", 1)
            entries = (
                dict.fromkeys(items.split(" | " if role == "phrases" else " "), stars) | entries
            )
    return entries


def idioms() -> list[Rated]:
    """Idioms, emoji and very short reviews."""
    return [
        (text, 4.7 if label == "positive" else 1.4)
        for label, most, pattern in table("idioms.tsv", "\t")
        for text in expanded(pattern.replace("THING", THINGS), int(most))
    ]


def mixed() -> list[str]:
    """Praise and blame in equal parts."""
    forms = (it.replace("PART", PARTS).replace("GOOD", GOOD) for it in MIXED_FORMS)
    return [text for it in forms for text in expanded(it.replace("BAD", BAD), MIXED_PER_FORM)]


def placeholders() -> list[str]:
    """What a form or an export holds where nobody wrote a review."""
    listed = [it for line in lines("placeholders.txt") for it in line.split(" | ")]
    return listed + [it for line in lines("placeholder_patterns.txt") for it in expanded(line, 80)]


def not_reviews() -> list[str]:
    first = table("not_reviews.csv", ",")[1:]
    return lines("not_reviews.txt") + [text for (text,) in first]


def news_and_captions() -> list[str]:
    patterns = table("news_and_captions.tsv", "\t")
    return [text for most, pattern in patterns for text in expanded(pattern, int(most))]
