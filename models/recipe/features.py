"""The n-grams of texts, as src/arch/ngrams/features.rs finds them. check.py compares the two."""

import functools
import html
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

IS_TOKEN = 1
STEM_LETTERS = 5
EDGE = 0x51ED_270B_7F4A_7C15
TOKEN, STEM, PAIR, SKIP_PAIR, TRIPLE = range(1, 6)

UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f"
)
IGNORED = re.compile("['\u2019\u00ad\u200b-\u200f\ufe00-\ufe0f\ufeff\U0001f3fb-\U0001f3ff]")
WORD = re.compile(rf"[^\W_{UNSPACED}]+")
TOKENS = re.compile(rf"{WORD.pattern}|[^\s\x00-\x1f]")


def cleaned(text: str) -> str:
    """The public reviews have a little markup, and nothing else that the server's cleaner removes."""
    return unicodedata.normalize("NFC", html.unescape(re.sub(r"</?[a-z]+\b[^<>]*>", " ", text)))


@functools.cache
def hashed(token: str) -> int:
    """FNV-1a, by characters."""
    state = 0xCBF2_9CE4_8422_2325
    for character in token:
        state = (state ^ ord(character)) * 0x0100_0000_01B3 & (1 << 64) - 1
    return state


def hashes(tokens: Sequence[str]) -> np.ndarray:
    return np.fromiter(map(hashed, tokens), np.uint64, len(tokens))


def rotated(values: np.ndarray) -> np.ndarray:
    return values << np.uint64(23) | values >> np.uint64(41)


def feature(kind: int, first: np.ndarray | int, second: np.ndarray | int) -> np.ndarray:
    first, second = (np.atleast_1d(np.asarray(it, np.uint64)) for it in (first, second))
    joined = rotated(first) + second + np.uint64(kind)
    mixed = (joined ^ joined >> np.uint64(32)) * np.uint64(0x9E37_79B9_7F4A_7C15)
    return (mixed >> np.uint64(33) << np.uint64(1)).astype(np.uint32) | np.uint32(kind == TOKEN)


def of_texts(texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Every feature of the texts, and beside each the number of its text, in ascending order."""
    # The empty token stands between texts.
    numbers = {"": 0}
    stream = [0, 0]
    for text in texts:
        tokens = TOKENS.findall(IGNORED.sub("", text).lower())
        stream += [numbers.setdefault(it, len(numbers)) for it in tokens] + [0, 0]
    names, ids = list(numbers), np.array(stream)
    is_word = np.array([bool(WORD.match(it)) for it in names])
    is_unspaced = np.array([bool(re.match(f"[{UNSPACED}]", it)) for it in names])
    has_stem = np.array([len(it) >= STEM_LETTERS for it in names])
    own, stems = hashes(names), hashes([it[:STEM_LETTERS] for it in names])
    own[0] = EDGE

    # A run such as "!!!" counts once.
    may_repeat = is_word | is_unspaced
    may_repeat[0] = True
    ids = ids[np.r_[True, (ids[1:] != ids[:-1]) | may_repeat[ids[1:]]]]
    owners = (np.cumsum(ids == 0)[1:-1] - 2) // 2
    earlier, last, token = own[ids[:-2]], own[ids[1:-1]], own[ids[2:]]
    is_token, follows_token, ids = ids[2:] != 0, ids[1:-1] != 0, ids[2:]
    triples = feature(TRIPLE, rotated(earlier) ^ last, token)
    wide = np.where(is_unspaced[ids], triples, feature(SKIP_PAIR, earlier, token))
    found = [feature(STEM, 0, stems)[ids], feature(TOKEN, 0, own)[ids], feature(PAIR, last, token)]
    exists = np.stack([has_stem[ids], is_token, is_token | follows_token, is_token], axis=1)
    features = np.stack([*found, wide], axis=1)[exists]
    owners = np.repeat(owners, exists.sum(1))

    # A repeat is dropped unless another feature has taken its place among the 2,048 remembered.
    order = np.argsort(owners << 11 | features >> 21, kind="stable")
    features, owners = features[order], owners[order]
    is_new = (np.diff(features, prepend=-1) != 0) | (np.diff(owners, prepend=-1) != 0)
    return features[is_new], owners[is_new]
