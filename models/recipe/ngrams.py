"""The fast reader: a linear model of hashed n-grams, in the layout of src/arch/ngrams/table.rs."""

from collections.abc import Sequence
from dataclasses import dataclass

import features
import numpy as np
import public
import teacher
import written
from features import EDGE, IS_TOKEN, PAIR, SKIP_PAIR, TOKEN, feature, hashed
from regression import SHAPES, cross_entropy, minimise
from rows import STARS, Rows, mix_of
from scipy import sparse

# With five classes, a table of this size is no larger in memory than one of two classes and twice
# the slots, which is what a lookup's time depends on.
SLOTS = 1 << 19
MIN_ROWS = 4
STEPS = 40
PENALTY = 0.6
# Of the weights for being lukewarm, against those for the verdict.
LUKEWARM_SCALE = 0.5
SOURCE_WEIGHTS = {
    "sentences": 3,
    "sentiment_sentences": 2,
    "written/reviews": 5,
    "written/stories": 2,
    "written/idioms": 3,
    "written/mixed": 20,
}
# Every feature of these sources is kept, however rare.
KEPT_WHOLE = ("written/reviews", "written/lexicon")

NEGATIONS = (
    "not no never isnt wasnt arent werent dont doesnt didnt cant wont wouldnt couldnt hardly nothing "
    "without zero"
)
INTENSIFIERS = "very so really extremely super absolutely"


def lexical_priors() -> tuple[np.ndarray, sparse.csr_matrix]:
    """What the lexicon and the teacher say of each word, alone and after such words as "not".

    A column is one kind of word in one context, and its weight is shared by all those features.
    So a word that no training row has still counts, and is still negated.
    """
    lexicon, common = written.lexicon(), public.words()
    taught = teacher.stars_of(common) @ STARS
    by_teacher = dict(zip(common, taught - np.median(taught), strict=True))
    words = sorted({*common, *filter(features.WORD.fullmatch, lexicon)})
    own = np.array([lexicon.get(word, np.nan) - 3 for word in words])
    listed, lean = ~np.isnan(own), np.array([by_teacher.get(word, 0) for word in words])
    kinds = np.stack([np.fmax(own, 0) / 2, np.fmax(-own, 0) / 2, own == 0], axis=1)
    leans = np.stack([np.fmax(lean - 0.3, 0), np.fmax(-lean - 0.3, 0)], axis=1)

    hashes = features.hashes(words)
    contexts = [(feature(TOKEN, 0, hashes), np.hstack([kinds, leans]))]
    hashes, kinds = hashes[listed], kinds[listed]
    contexts.append((feature(PAIR, hashes, EDGE), kinds))
    for kind in (PAIR, SKIP_PAIR):
        contexts.append((feature(kind, EDGE, hashes), kinds))
        for group in (NEGATIONS.split(), INTENSIFIERS.split(), ["but"]):
            keys = np.concatenate([feature(kind, hashed(first), hashes) for first in group])
            contexts.append((keys, np.tile(kinds, (len(group), 1))))
    values = sparse.block_diag([sparse.csr_matrix(it) for _, it in contexts], "csr", np.float32)
    return np.concatenate([keys for keys, _ in contexts]), values


class Vocabulary:
    """The features that have a slot. Two more columns count the unknown n-grams and tokens."""

    def __init__(self, reviews: dict[str, Rows], outliers: Sequence[str]) -> None:
        prior_keys, prior_values = lexical_priors()
        found = [
            np.repeat(features.of_texts(rows.texts)[0], MIN_ROWS if name in KEPT_WHOLE else 1)
            for name, rows in reviews.items()
        ]
        # The rarer features of the outliers would only crowd out those of the reviews.
        foreign, times = np.unique(features.of_texts(outliers)[0], return_counts=True)
        found.append(np.repeat(foreign, np.where(times >= 2, times // 2 + 1, 0)))
        found.append(np.repeat(prior_keys, MIN_ROWS))
        keys, counts = np.unique(np.concatenate(found), return_counts=True)
        # Where two features want one slot, a single token wins, and then the commoner.
        is_kept = counts >= np.where(keys & IS_TOKEN, 2, MIN_ROWS)
        keys, counts = keys[is_kept], counts[is_kept]
        keys = keys[np.argsort(-counts * np.where(keys & IS_TOKEN, 20, 1), kind="stable")]
        self.keys = keys[np.unique(keys >> 1 & SLOTS - 1, return_index=True)[1]]
        self.size = len(self.keys) + 2
        self.column_of_slot = np.zeros(SLOTS, np.int32)
        self.column_of_slot[self.keys >> 1 & SLOTS - 1] = np.arange(len(self.keys))

        columns = self.columns(prior_keys)
        places = (columns, np.arange(len(columns)))
        is_known = (columns < len(self.keys)).astype(np.float32)
        self.priors = (
            sparse.csr_matrix((is_known, places), (self.size, len(columns))) @ prior_values
        )

    def columns(self, found: np.ndarray) -> np.ndarray:
        columns = self.column_of_slot[found >> 1 & SLOTS - 1]
        return np.where(self.keys[columns] == found, columns, len(self.keys) + (found & IS_TOKEN))

    def inputs(self, texts: Sequence[str], hidden_share: float = 0) -> sparse.csr_matrix:
        """A row for each text, in which a random `hidden_share` of the features are unknown."""
        found, owners = features.of_texts(texts)
        is_hidden = np.random.default_rng(0).random(len(found)) < hidden_share
        columns = np.where(is_hidden, len(self.keys) + (found & IS_TOKEN), self.columns(found))
        values = np.bincount(owners)[owners].astype(np.float32) ** -0.5
        return sparse.csr_matrix((values, (owners, columns)), (len(texts), self.size))


@dataclass(frozen=True)
class Examples:
    inputs: sparse.csr_matrix
    stars: np.ndarray
    weights: np.ndarray
    mixes: np.ndarray

    @staticmethod
    def of(reviews: dict[str, Rows], vocabulary: Vocabulary) -> "Examples":
        sources = np.repeat(np.arange(len(reviews)), [len(it.texts) for it in reviews.values()])
        return Examples(
            sparse.vstack([vocabulary.inputs(it.texts) for it in reviews.values()], "csr"),
            np.concatenate([it.stars for it in reviews.values()], dtype=np.float32),
            np.array([SOURCE_WEIGHTS.get(name, 1) for name in reviews], np.float32)[sources],
            np.array(list(map(mix_of, reviews)))[sources],
        )

    def only(self, chosen: np.ndarray) -> "Examples":
        return Examples(*(it[chosen] for it in vars(self).values()))


def relevance(inputs: sparse.csr_matrix, sides: np.ndarray) -> np.ndarray:
    """How much each feature tells two sides apart by itself: NBSVM's ratio (Wang and Manning 2012)."""
    counts = inputs.sign().T @ sides + 1
    shares = counts / counts.sum(0)
    return np.asarray(np.abs(np.log(shares[:, 0] / shares[:, 1])) + 0.3, np.float32)


def step_sizes(inputs: sparse.csr_matrix, weights: np.ndarray, ridge: np.ndarray) -> np.ndarray:
    """One over the root of a logistic loss's curvature in each weight, with which L-BFGS needs few steps."""
    return np.asarray((0.2 * (inputs.power(2).T @ weights)[:, None] + ridge) ** -0.5, np.float32)


def fit_stars(rows: Examples, vocabulary: Vocabulary) -> tuple[np.ndarray, np.ndarray]:
    """Gives each feature's two weights, and each mix's five biases."""
    inputs, priors, weights = rows.inputs, vocabulary.priors, rows.weights
    positive = rows.stars @ np.array([0, 0, 0.3, 1, 1], np.float32)
    scale = relevance(inputs, np.stack([positive, 1 - positive], axis=1) * weights[:, None])
    # An unknown n-gram says nothing of the stars.
    scale[-2:] = 1e-6
    members = sparse.csr_matrix(np.eye(rows.mixes.max() + 1, dtype=np.float32)[rows.mixes])
    # The parameters are each feature's own weights, the weights that features share, and the biases.
    ridges = [
        PENALTY / np.outer(scale, np.float32([1, LUKEWARM_SCALE])) ** 2,
        np.full((priors.shape[1], 2), 0.1, np.float32),
        np.full((members.shape[1], 5), 0.1, np.float32),
    ]
    designs = [inputs, inputs @ priors, members]
    steps = [step_sizes(it, weights, ridge) for it, ridge in zip(designs, ridges, strict=True)]
    ends = np.cumsum([it.size for it in steps])

    def unpacked(point: np.ndarray) -> list[np.ndarray]:
        parts = np.split(point, ends[:-1])
        return [part.reshape(step.shape) * step for part, step in zip(parts, steps, strict=True)]

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        own, shared, biases = parts = unpacked(point)
        logits = inputs @ (own + priors @ shared) @ SHAPES + members @ biases
        value, errors = cross_entropy(logits, rows.stars, weights)
        by_feature = inputs.T @ (errors @ SHAPES.T)
        gradients = [by_feature, priors.T @ by_feature, members.T @ errors]
        for i, (part, ridge) in enumerate(zip(parts, ridges, strict=True)):
            value += (ridge * part**2).sum(dtype=np.float64) / 2
            gradients[i] = ((gradients[i] + ridge * part) * steps[i]).ravel()
        return value, np.concatenate(gradients)

    own, shared, biases = unpacked(minimise(loss, ends[-1], STEPS))
    return own + priors @ shared, biases


def held_out_logits(rows: Examples, vocabulary: Vocabulary) -> np.ndarray:
    """What a reader that was fitted on the other half of the rows makes of each."""
    logits, is_odd = np.zeros_like(rows.stars), np.arange(len(rows.stars)) % 2 == 1
    for half in (is_odd, ~is_odd):
        weights, biases = fit_stars(rows.only(~half), vocabulary)
        logits[half] = rows.inputs[half] @ weights @ SHAPES + biases[rows.mixes[half]]
    return logits
