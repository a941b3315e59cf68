"""Clauses, and their matches with themes, as src/themes has them. check.py compares the two."""

import re
import string
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import steps
import written
from encoder import Encoder
from features import UNSPACED
from readers import Fast
from regression import log_odds

CONTRASTS = {"but", "however", "although", "though", "except", "whereas"}
SMALL_WORDS = {"a", "an", "and", "for", "in", "of", "on", "or", "the", "to", "with"}
STOPS, COMMAS = tuple(".!?;。！？；"), ",、，"
LEXICON = [
    {"names": names.split(" | "), "words": words.split(", ")}
    for names, words in (line.split(": ") for line in written.lines("themes.txt"))
]


def split(text: str) -> list[str]:
    found, words = [""], 0
    for piece in re.findall(r"[^\s。！？；、，]*[\s。！？；、，]?", text):
        word = piece.rstrip()
        if words >= 2 and word.lower() in CONTRASTS:
            found, words = [*found, ""], 0
        found[-1] += piece
        words += bool(word) + len(re.findall(f"[{UNSPACED}]", word)) // 2
        is_at_comma = word.endswith(tuple(COMMAS)) and words >= 2
        if piece.endswith("\n") or word.endswith(STOPS) or is_at_comma or words >= 28:
            found, words = [*found, ""], 0
    trimmed = (it.strip().rstrip(COMMAS) for it in found)
    return [it for it in trimmed if it.strip(string.punctuation + string.whitespace)]


def unit(vectors: np.ndarray) -> np.ndarray:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9))


def tone(praise: np.ndarray) -> np.ndarray:
    return np.tanh(praise.clip(-8, 8) / 3)


class Frozen:
    """An encoder with no adapters, and the embeddings of its tokens."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        table = encoder.frozen["embeddings.word_embeddings.weight"].float().numpy()
        self.table = table - table.mean(0)

    def features(self, texts: Sequence[str]) -> np.ndarray:
        inputs = (texts, self.encoder.layers, self.encoder.max_tokens)
        return steps.kept("frozen", inputs, lambda: self.encoder.read(texts, {}))

    def tokens(self, text: str) -> list[int]:
        return list(self.encoder.tokenizer.encode(text).ids[1:-1][: self.encoder.max_tokens - 2])

    def looked_up(self, tokens: list[int]) -> np.ndarray:
        vectors = self.table[tokens]
        return unit(np.linalg.norm(vectors, axis=1) @ vectors)


class Texts(NamedTuple):
    """All but `stars` have a row for each clause."""

    owners: np.ndarray
    tokens: list[list[int]]
    by_tokens: np.ndarray
    by_encoder: np.ndarray
    # By the n-grams, and by the encoder.
    praise: np.ndarray
    stars: np.ndarray

    def sums(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, np.flatnonzero(np.diff(self.owners, prepend=-1)))

    def counts(self) -> np.ndarray:
        return np.bincount(self.owners)


class Probe(NamedTuple):
    words: np.ndarray
    by_tokens: np.ndarray
    by_encoder: np.ndarray
    name: np.ndarray
    valence: float


@dataclass(frozen=True)
class Reader:
    frozen: Frozen
    # From the encoder's features to the stars of a clause. The last row has the biases.
    head: np.ndarray
    centre: np.ndarray
    fast: Fast | None
    encodes_clauses: bool

    def stars(self, features: np.ndarray) -> np.ndarray:
        return np.asarray(features @ self.head[:-1] + self.head[-1])

    def read(self, texts: list[str]) -> Texts:
        each = list(map(split, texts))
        clauses = [it for own in each for it in own]
        owners = np.repeat(np.arange(len(texts)), list(map(len, each)))
        tokens = list(map(self.frozen.tokens, clauses))
        by_tokens = np.array(list(map(self.frozen.looked_up, tokens)))
        by_encoder, praise = np.zeros_like(by_tokens), np.zeros((len(clauses), 2), np.float32)
        found = Texts(owners, tokens, by_tokens, by_encoder, praise, np.zeros((len(texts), 5)))
        if self.encodes_clauses:
            features = self.frozen.features(clauses)
            by_encoder[:] = unit(unit(features) - self.centre)
            praise[:, 1] = log_odds(self.stars(features))
            found.stars[:] = found.sums(self.stars(features)) / found.counts()[:, None]
        if self.fast:
            praise[:, 0] = log_odds(self.fast.logits(clauses))
            found.stars[:] = self.fast.logits(texts)
        return found._replace(praise=praise.clip(-8, 8))

    def probe(self, theme: str) -> Probe:
        whole = theme.replace("_", " ").lower()
        phrases = [it.strip() for it in re.split("[,/&;#、]| and | or ", whole) if it.strip()]
        features = self.frozen.encoder.read([whole, *phrases], {})
        names = [(name, i) for i, entry in enumerate(LEXICON) for name in entry["names"]]
        weights, own = np.zeros(len(LEXICON)), unit(features)
        for cosines in own @ unit(self.frozen.features([name for name, _ in names])).T:
            entry = names[cosines.argmax()][1]
            weights[entry] = max(weights[entry], min(1, (cosines.max() - 0.5) / 0.35))
        words = [word for entry in LEXICON for word in entry["words"]]
        weights = np.repeat(weights, [len(entry["words"]) for entry in LEXICON])
        borrowed = np.flatnonzero(weights)
        shares = 2 * weights[borrowed] / max(len(borrowed), 1)

        by_encoder = unit(own.mean(0) + shares @ unit(self.frozen.features(words)[borrowed]))
        by_encoder -= by_encoder @ unit(self.centre) * unit(self.centre)
        each = (it.split() for it in [*phrases, *(words[i] for i in borrowed)])
        tokens = (
            self.frozen.tokens(" ".join(w for w in it if w not in SMALL_WORDS)) for it in each
        )
        vectors = np.array(list(map(self.frozen.looked_up, tokens)))
        stars = self.fast.logits([whole]) if self.fast else self.stars(features[:1])
        return Probe(
            vectors * np.r_[np.ones(len(phrases)), weights[borrowed]][:, None],
            unit(vectors[: len(phrases)].mean(0) + shares @ vectors[len(phrases) :]),
            unit(by_encoder),
            unit(own[0] - self.centre),
            float(tone(log_odds(stars))[0]),
        )

    def matches(self, texts: Texts, probes: list[Probe]) -> np.ndarray:
        """The four matches of each clause with each theme."""
        distinct, places = np.unique(
            np.concatenate([[0, *it] for it in texts.tokens]), return_inverse=True
        )
        vectors = unit(self.frozen.table[distinct])
        # Token 0 leads every clause, and matches nothing.
        vectors[0] = 0
        starts = np.cumsum([0] + [1 + len(it) for it in texts.tokens[:-1]])

        def of(probe: Probe) -> np.ndarray:
            each = np.c_[(vectors @ probe.words.T).max(1), vectors @ probe.by_tokens]
            whole = (texts.by_tokens @ probe.by_tokens, texts.by_encoder @ probe.by_encoder)
            return np.column_stack([np.maximum.reduceat(each[places], starts), *whole])

        return np.stack(list(map(of, probes)), axis=1, dtype=np.float32)


def tone_features(texts: Texts, scores: np.ndarray) -> np.ndarray:
    """For each text and theme. `scores` has each clause's score as a mention of each theme."""
    shares = np.exp(scores) / texts.sums(np.exp(scores))[texts.owners]
    tones, places = tone(texts.praise), np.arange(len(scores))
    is_first = np.diff(texts.owners, prepend=-1) != 0
    before, after = places - 1 + is_first, places + 1 - np.roll(is_first, -1)
    whole = [np.ones(len(texts.stars)), tone(log_odds(texts.stars))]
    whole.append(texts.sums(tones[:, 1]) / texts.counts())
    columns = [np.repeat(it[:, None], scores.shape[1], axis=1) for it in whole]
    for own, praise in zip(tones.T, texts.praise.T, strict=True):
        values = (own, own[before], own[after], np.abs(own), np.exp(-praise / 2))
        *means, blame = (texts.sums(shares * it[:, None]) for it in values)
        columns += [*means, np.log(blame)]
    return np.stack(columns, axis=2, dtype=np.float32)
