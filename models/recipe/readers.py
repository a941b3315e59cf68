"""The three readers as the server runs them, from texts to the logits of five stars.

A reader says how sure it is that a text is a review by adding the same number to every logit.
"""

import random
import string
from dataclasses import dataclass

import ngrams
import numpy as np
import public
import rows
import written
from regression import lack_of_evidence, log_odds, minimise
from rows import Rows
from scipy import sparse
from scipy.special import expit
from settings import Development, VacuityScale, to_stars
from tuned import Tuned

MAX_FAMILIARITY = 6.0
LACK_PER_LOG_ODDS = 0.25

# The share of the development rows that the fast reader flags. Some are not English, or no review.
FLAGGED_BY_FAST = 0.055
# The encoder reads a text that is a close call for the fast reader, or strange to it. With these it
# reads no more tokens of the development rows than version 2's does.
MIN_MARGIN = 1.2
MAX_SURE_VACUITY_LOG_ODDS = -0.5

FAMILIARITY_PENALTY = 0.5
# The rows of each source on which an encoder's familiarity is fitted.
FAMILIARITY_ROWS = 150
HEAD_PENALTY = 300

# What a row of each source weighs in telling reviews from other text. The others weigh 1.
FAMILIARITY_WEIGHTS = {
    "written/reviews": 8,
    "written/lexicon": 3,
    "written/stories": 0.3,
    "open_reviews/apps": 2,
    "encyclopedia": 1.5,
    "requests": 2,
    "news_and_captions": 2,
    "not_reviews": 15,
    "reports": 60,
    "placeholders": 20,
    "other_languages": 10,
}


def fit_familiarity(
    inputs: sparse.csr_matrix | np.ndarray,
    logits: np.ndarray,
    is_review: np.ndarray,
    weights: np.ndarray,
    ridge: np.ndarray,
    most: float,
) -> np.ndarray:
    """Fits what is added to the logits, so that their evidence is the log-odds of being a review.

    The sum levels off at `most`.
    """
    offsets = -lack_of_evidence(logits)
    squares = inputs.power(2) if isinstance(inputs, sparse.csr_matrix) else inputs**2
    step = np.asarray((0.05 * (squares.T @ weights) + ridge) ** -0.5, np.float32)

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        own = point * step
        levelled = np.tanh(inputs @ own / most)
        odds = offsets + most * levelled
        value = weights @ np.logaddexp(0, np.where(is_review, -odds, odds), dtype=np.float64)
        errors = np.float32(weights * (expit(odds) - is_review) * (1 - levelled**2))
        return value + ridge @ own**2 / 2, (inputs.T @ errors + ridge * own) * step

    return np.asarray(minimise(loss, len(step), 50) * step)


@dataclass(frozen=True)
class Fast:
    vocabulary: ngrams.Vocabulary
    # For each feature, and last the biases: the five stars' weights, and that of familiarity.
    table: np.ndarray

    @staticmethod
    def fit(reviews: dict[str, Rows], outliers: dict[str, list[str]], dev: Development) -> "Fast":
        outliers = outliers | further_outliers()
        vocabulary = ngrams.Vocabulary(reviews, [text for it in outliers.values() for text in it])
        examples = ngrams.Examples.of(reviews, vocabulary)
        weights, _ = ngrams.fit_stars(examples, vocabulary)
        shapes, biases = to_stars(vocabulary.inputs(dev.texts) @ weights, dev, dev.weights())
        stars = np.vstack([weights @ shapes, biases])

        some = public.shuffled(text for it in public.REVIEWS for text in reviews[it].texts)
        digressions = rows.with_digressions([it for it in some if len(it) > 60][: len(some) // 6])
        sizes = [len(it.texts) for it in reviews.values()]
        # A review of which four fifths are unknown stands for a language that was never seen.
        parts = [
            (examples.inputs, True, np.repeat(list(map(weight_of, reviews)), sizes)),
            (vocabulary.inputs(digressions), True, 1),
            (vocabulary.inputs(some[: len(some) // 6], hidden_share=0.85), False, 1),
            *((vocabulary.inputs(it), False, weight_of(name)) for name, it in outliers.items()),
        ]
        inputs = sparse.vstack([it[0] for it in parts], "csr")
        is_review, row_weights = (
            np.concatenate([np.broadcast_to(it[i], it[0].shape[0]) for it in parts]) for i in (1, 2)
        )
        sides = np.stack([is_review, ~is_review], axis=1) * row_weights[:, None]
        ridge = np.r_[FAMILIARITY_PENALTY / ngrams.relevance(inputs, sides) ** 2, 0.1]
        inputs = sparse.hstack([inputs, np.ones((len(is_review), 1), np.float32)], "csr")
        familiarity = fit_familiarity(
            inputs, inputs @ stars, is_review, row_weights, np.float32(ridge), MAX_FAMILIARITY
        )
        return Fast(vocabulary, np.column_stack([stars, familiarity]).astype(np.float16))

    def logits(self, texts: list[str]) -> np.ndarray:
        table = self.table.astype(np.float32)
        sums = self.vocabulary.inputs(texts) @ table[:-1] + table[-1]
        return np.asarray(sums[:, :5] + MAX_FAMILIARITY * np.tanh(sums[:, 5:] / MAX_FAMILIARITY))


def weight_of(source: str) -> float:
    return FAMILIARITY_WEIGHTS.get(source, 1)


def further_outliers() -> dict[str, list[str]]:
    """Those that only set an English reader's familiarity, and that no encoder is tuned on."""
    abroad = [text for text, _ in written.rated("other_languages.txt")]
    return {"other_languages": abroad, "reports": written.lines("reports.txt")}


def enciphered(text: str) -> str:
    """The text with its vowels and its consonants shuffled, which looks like another language."""
    chance, vowels = random.Random(text), "aeiou"
    consonants = "".join(sorted(set(string.ascii_lowercase) - set(vowels)))
    shuffled = "".join(
        letter for it in (vowels, consonants) for letter in chance.sample(it, len(it))
    )
    return text.lower().translate(str.maketrans(vowels + consonants, shuffled))


@dataclass(frozen=True)
class Slow:
    tuned: Tuned
    weight: np.ndarray
    bias: np.ndarray

    @staticmethod
    def fit(
        tuned: Tuned,
        reviews: dict[str, Rows],
        outliers: dict[str, list[str]],
        dev: Development,
        beside: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> "Slow":
        """`beside` is for an encoder in a cascade: the fast reader's logits of the rows of `dev`,
        and which of them it passes on. The stars are then fitted for the mean of the two."""
        head = tuned.trained["head"].numpy().T
        readings = tuned.features(dev.texts) @ head[:, :2]
        if beside is None:
            shapes, bias = to_stars(readings, dev, dev.weights())
        else:
            shapes, half = to_stars(readings / 2, dev, dev.weights() * beside[1], beside[0] / 2)
            bias = 2 * half

        # Tuning has taught the features what a review is. This puts it on the scale of evidence.
        groups = {name: it.texts for name, it in reviews.items()} | outliers
        groups = {name: public.shuffled(it)[:FAMILIARITY_ROWS] for name, it in groups.items()}
        features = tuned.features([text for it in groups.values() for text in it])
        is_review = np.repeat([it in reviews for it in groups], list(map(len, groups.values())))
        weights = np.where(is_review, 1, is_review.sum() / (~is_review).sum())
        logits = features @ head[:, :2] @ shapes + bias
        inputs = np.column_stack([features @ head[:, 2], features, np.ones(len(features), "f4")])
        ridge = np.r_[0.1, np.full(len(head), HEAD_PENALTY), 0.1].astype(np.float32)
        fitted = fit_familiarity(inputs, logits, is_review, weights, ridge, 1000)
        familiarity = fitted[0] * head[:, 2] + fitted[1:-1]
        return Slow(tuned, head[:, :2] @ shapes + familiarity[:, None], bias + fitted[-1])

    def logits(self, texts: list[str]) -> np.ndarray:
        return np.asarray(self.tuned.features(texts) @ self.weight + self.bias)


def passes_on(by_fast: np.ndarray, scale: VacuityScale) -> np.ndarray:
    is_strange = scale.log_odds(by_fast) > MAX_SURE_VACUITY_LOG_ODDS
    return np.asarray((np.abs(log_odds(by_fast)) < MIN_MARGIN) | is_strange)


@dataclass(frozen=True)
class Cascade:
    """As src/arch/cascade has it."""

    fast: Fast
    slow: Slow
    fast_scale: VacuityScale
    slow_scale: VacuityScale

    @staticmethod
    def fit(
        fast: Fast,
        tuned: Tuned,
        reviews: dict[str, Rows],
        outliers: dict[str, list[str]],
        dev: Development,
    ) -> "Cascade":
        by_fast = fast.logits(dev.texts)
        fast_scale = VacuityScale.fit(by_fast, dev, FLAGGED_BY_FAST)
        foreign = list(
            map(enciphered, public.shuffled(reviews["sentences"].texts)[:FAMILIARITY_ROWS])
        )
        outliers = outliers | further_outliers() | {"enciphered": foreign}
        slow = Slow.fit(tuned, reviews, outliers, dev, (by_fast, passes_on(by_fast, fast_scale)))
        slow_scale = VacuityScale.fit(slow.logits(dev.texts), dev, FLAGGED_BY_FAST)
        return Cascade(fast, slow, fast_scale, slow_scale)

    def logits(self, texts: list[str]) -> np.ndarray:
        first, second = self.fast.logits(texts), self.slow.logits(texts)
        is_passed, vacuity = passes_on(first, self.fast_scale), self.fast_scale.log_odds(first)
        logits = np.where(is_passed[:, None], (first + second) / 2, first)
        vacuity = np.where(is_passed, (vacuity + self.slow_scale.log_odds(second)) / 2, vacuity)
        shift = lack_of_evidence(logits) - LACK_PER_LOG_ODDS * vacuity.clip(-16)
        return np.asarray(logits + shift[:, None])
