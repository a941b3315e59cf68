"""Fits the head that all themes share, for each of the three models of themes.

The weights are fitted on `open_themes`. Their scales and biases are settings, chosen on `dev_themes`.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import public
import rows
import steps
import torch
import tuned
import written
from clauses import LEXICON, Frozen, Reader, Texts, split, tone, tone_features, unit
from encoder import Encoder
from features import cleaned
from readers import Fast, fit_familiarity
from regression import SHAPES, lack_of_evidence, log_odds, minimise
from scipy.special import expit, softmax
from settings import VacuityScale
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

MAX_TOKENS = 64
OPEN = ["phones_roast", "restaurants_cebab_edits", "restaurants_mams"]
DEV = ["banks", "books", "courses", "food_products", "hotels", "neighbourhoods"]
DEV_ABROAD = ["transit_de", "hotels_id"]
ROWS, MIN_MENTIONS = min(500, rows.MOST), min(15, 1 + rows.MOST // 30)
LABELS = ["absent", "negative", "neutral", "positive"]
# The sources whose rows are about as long as a clause.
SHORT = ["sentences", "sentiment_sentences", "written/reviews", "written/lexicon", "written/mixed"]
# A missed mention counts this many times a false one.
MENTION_WEIGHT = 3.0
# A flagged row's opinion says nothing, and themes are asked of all sorts of remarks. So few are flagged.
FLAGGED, HALF_FAMILIAR = 0.015, 0.95
FLAGGED_CHOICES = 0.05


class Domain(NamedTuple):
    texts: Texts
    matches: np.ndarray
    # The true class of each text and theme.
    classes: np.ndarray


def fitted(loss: Callable[..., torch.Tensor], *shapes: tuple[int, ...]) -> list[np.ndarray]:
    """Minimises a loss of arrays that have these shapes, from zeros."""
    sizes = [int(np.prod(it)) for it in shapes]

    def parts(point: torch.Tensor) -> list[torch.Tensor]:
        return [it.view(shape) for it, shape in zip(point.split(sizes), shapes, strict=True)]

    def with_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
        with torch.enable_grad():
            own = torch.tensor(point, requires_grad=True)
            value = loss(*parts(own))
            return value.item(), torch.autograd.grad(value, own)[0].numpy()

    return [it.numpy() for it in parts(torch.tensor(minimise(with_gradient, sum(sizes), 80)))]


def tensor(values: np.ndarray) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.float32)


def fit_clause_head(
    frozen: Frozen, reviews: dict[str, rows.Rows], outliers: dict[str, list[str]]
) -> np.ndarray:
    sources = [reviews[it] for it in SHORT]
    features = frozen.features([text for it in sources for text in it.texts])
    stars = tensor(np.concatenate([it.stars for it in sources]))
    inputs, shapes = tensor(features), tensor(SHAPES)

    def loss(weights: torch.Tensor, biases: torch.Tensor) -> torch.Tensor:
        return (
            cross_entropy(inputs @ weights @ shapes + biases, stars) + 2e-3 * weights.square().sum()
        )

    weights, biases = fitted(loss, (features.shape[1], 2), (5,))
    head = np.vstack([weights @ SHAPES, biases])
    others = frozen.features([it for own in outliers.values() for it in public.shuffled(own)[:300]])
    both = np.c_[np.vstack([features, others]), np.ones(len(features) + len(others), np.float32)]
    is_review = np.arange(len(both)) < len(features)
    ridge = np.r_[np.full(len(weights), 300), 0.1].astype(np.float32)
    balance = np.where(is_review, 1, len(features) / len(others))
    return np.asarray(
        head + fit_familiarity(both, both @ head, is_review, balance, ridge, 1000)[:, None]
    )


def domain(reader: Reader, name: str) -> Domain:
    labels = {cleaned(it["text"]): json.loads(it["themes"]) for it in public.read(name)}
    chosen = list(filter(split, public.shuffled(labels)))[:ROWS]
    names = sorted({theme for it in chosen for theme in labels[it]})
    each = ([labels[it].get(theme, "absent") for theme in names] for it in chosen)
    classes = np.array(
        [[LABELS.index(it.replace("mixed", "negative")) for it in row] for row in each]
    )
    kept, texts = (classes > 0).sum(0) >= MIN_MENTIONS, reader.read(chosen)
    probes = [reader.probe(it) for it, is_kept in zip(names, kept, strict=True) if is_kept]
    return Domain(texts, reader.matches(texts, probes), classes[:, kept])


def pooled(own: Domain, weights: torch.Tensor) -> torch.Tensor:
    """The logarithm of the sum over a text's clauses of the exponential of their scores."""
    odds = (torch.from_numpy(own.matches) @ weights).clamp(max=40).exp()
    return torch.zeros(own.classes.shape).index_add(0, torch.tensor(own.texts.owners), odds).log()


def fit_mentions(training: list[Domain], dev: list[Domain]) -> dict[str, Any]:
    def error(
        own: Domain, logits: torch.Tensor, per_log_clause: torch.Tensor, weight: float
    ) -> torch.Tensor:
        logits = logits + per_log_clause * tensor(np.log(own.texts.counts()))[:, None]
        return binary_cross_entropy_with_logits(
            logits, tensor(own.classes > 0), pos_weight=torch.tensor(weight)
        )

    # Each theme has a bias of its own here, so that the weights need not explain how common it is.
    def loss(
        weights: torch.Tensor, per_log_clause: torch.Tensor, *biases: torch.Tensor
    ) -> torch.Tensor:
        each = zip(training, biases, strict=True)
        errors = [
            error(it, pooled(it, 3 * weights) + bias - 4, per_log_clause, 1) for it, bias in each
        ]
        return torch.stack(errors).sum() + 1e-3 * weights.square().sum()

    weights = 3 * fitted(loss, (4,), (), *((it.classes.shape[1],) for it in training))[0]

    def dev_loss(
        scale: torch.Tensor, per_log_clause: torch.Tensor, bias: torch.Tensor
    ) -> torch.Tensor:
        each = ((it, pooled(it, (1 + scale) * tensor(weights)) + bias - 4) for it in dev)
        return torch.stack([error(*it, per_log_clause, MENTION_WEIGHT) for it in each]).sum()

    scale, per_log_clause, bias = map(float, fitted(dev_loss, (), (), ()))
    return {"matches": (1 + scale) * weights, "per_log_clause": per_log_clause, "bias": bias - 4}


def fit_tone(training: list[Domain], dev: list[Domain], matches: np.ndarray) -> np.ndarray:
    def mentions(own: Domain) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Their features and classes, and weights by which praise and blame count the same."""
        is_named = own.classes > 0
        classes = torch.tensor(own.classes[is_named] - 1)
        weights = len(classes) / 2 / classes.bincount(minlength=3).clamp(min=1)
        weights[1] = 1
        return tensor(tone_features(own.texts, own.matches @ matches)[is_named]), classes, weights

    known, chosen_on = list(map(mentions, training)), list(map(mentions, dev))

    def loss(weights: torch.Tensor, biases: torch.Tensor) -> torch.Tensor:
        each = zip(known, biases, strict=True)
        errors = [cross_entropy(x @ weights + bias, y, w) for (x, y, w), bias in each]
        return torch.stack(errors).sum() + 3e-3 * weights.square().sum()

    weights = tensor(fitted(loss, (known[0][0].shape[1], 3), (len(known), 3))[0])

    # The open sets were made to have themes of opposite tone in one text, and real reviews seldom do.
    # So the weights of the whole text's tone are fitted again, on both.
    def with_settings(scale: torch.Tensor, first: torch.Tensor) -> torch.Tensor:
        return torch.cat([first, (1 + scale) * weights[3:]])

    def dev_loss(scale: torch.Tensor, first: torch.Tensor) -> torch.Tensor:
        errors = [
            cross_entropy(x @ with_settings(scale, first), y, w) for x, y, w in chosen_on + known
        ]
        return torch.stack(errors).sum() + 1e-3 * first.square().sum()

    return with_settings(*map(tensor, fitted(dev_loss, (), (3, 3)))).numpy().T


def probabilities(texts: Texts, matches: np.ndarray, head: dict[str, Any]) -> np.ndarray:
    scores = matches @ head["matches"]
    bias = head["bias"] + head["per_log_clause"] * np.log(texts.counts())[:, None]
    mention = expit(np.log(texts.sums(np.exp(scores))) + bias)[..., None]
    tones = softmax(tone_features(texts, scores) @ head["tone"].T, axis=2)
    return np.concatenate([1 - mention, mention * tones], axis=2)


def choices() -> list[dict[str, str]]:
    """Small tasks, each as the true label of some texts."""
    tasks = []
    for name in ("clinc150/train", "banking77/train"):
        labels = {it["text"]: it["label"] for it in public.read(name)}
        names, texts = public.shuffled(labels.values()), public.shuffled(labels)
        for some in (names[start : start + 8] for start in range(0, min(len(names) - 1, 48), 8)):
            tasks.append(
                {it: labels[it] for it in [it for it in texts if labels[it] in some][: ROWS // 4]}
            )
    for names in (["negative", "neutral", "positive"], ["complaint", "complaint", "praise"]):
        rated = [it for it in written.reviews() if split(it[0])][:ROWS]
        tasks.append({text: names[int(np.sign(stars - 3)) + 1] for text, stars in rated})
    return tasks


def fit_choice(reader: Reader, matches: np.ndarray) -> dict[str, Any]:
    tasks, likenesses = [], []
    for task in choices():
        texts, names = reader.read(list(task)), sorted(set(task.values()))
        probes = list(map(reader.probe, names))
        cosines = [
            unit(texts.sums(texts.by_encoder)) @ np.array([it.name for it in probes]).T,
            unit(texts.sums(texts.by_tokens)) @ np.array([it.by_tokens for it in probes]).T,
        ]
        own, named = tone(log_odds(texts.stars))[:, None], np.array([it.valence for it in probes])
        mention = np.log(texts.sums(np.exp(reader.matches(texts, probes) @ matches)))
        features = np.stack([*cosines, mention, (own - named) ** 2], axis=2)
        tasks.append((tensor(features), torch.tensor(list(map(names.index, task.values())))))
        likenesses.append((cosines[0] + cosines[1] + 0.5 * (own * named).clip(0)).max(1))

    def loss(weights: torch.Tensor) -> torch.Tensor:
        errors = [cross_entropy(x @ weights, y) for x, y in tasks]
        return torch.stack(errors).sum() + 1e-3 * weights.square().sum()

    alarm, typical = np.quantile(np.concatenate(likenesses), [FLAGGED_CHOICES, 0.3])
    return {
        "weights": fitted(loss, (4,))[0],
        "alarm": alarm,
        "slope": np.log(99) / (typical - alarm),
    }


class Model(NamedTuple):
    reader: Reader
    head: dict[str, Any]
    scale: VacuityScale
    # For every text and theme of `dev_themes`: the true class, the label, and whether it is flagged.
    outcomes: np.ndarray


def fit(reader: Reader, dev_names: list[str]) -> Model:
    training = [domain(reader, f"open_themes/{it}") for it in OPEN]
    dev = [domain(reader, f"dev_themes/{it}") for it in dev_names]
    head = fit_mentions(training, dev)
    head |= {"tone": fit_tone(training, dev, head["matches"])}
    head |= {"choice": fit_choice(reader, head["matches"])}
    lack = np.concatenate([lack_of_evidence(it.texts.stars) for it in dev])
    typical, alarm = np.quantile(lack, [HALF_FAMILIAR, 1 - FLAGGED])
    scale = VacuityScale(float(alarm), float(np.log(99) / max(alarm - typical, 0.1)))
    outcomes = []
    for it in dev:
        labels = probabilities(it.texts, it.matches, head).argmax(2)
        is_flagged = np.broadcast_to(scale.log_odds(it.texts.stars)[:, None] > 0, labels.shape)
        outcomes.append(np.stack([it.classes, labels, is_flagged], axis=2).reshape(-1, 3))
    return Model(reader, head, scale, np.concatenate(outcomes))


def models(
    fast: Fast, reviews: dict[str, rows.Rows], outliers: dict[str, list[str]]
) -> dict[str, Model]:
    texts = [
        cleaned(it)
        for name in public.REVIEWS
        for it in public.shuffled(public.texts(name))[: ROWS // 10]
    ]
    clauses = [it for text in texts for it in split(text)]

    def parts(folder: Path) -> tuple[Frozen, np.ndarray, np.ndarray]:
        frozen = Frozen(Encoder(folder, MAX_TOKENS))
        return (
            frozen,
            fit_clause_head(frozen, reviews, outliers),
            unit(frozen.features(clauses)).mean(0),
        )

    english, multilingual = parts(steps.BACKBONE), parts(tuned.multilingual_folder())
    return {
        "themes": fit(Reader(*english, fast, True), DEV),
        "themes_fast": fit(Reader(*english, fast, False), DEV),
        "themes_multilingual": fit(Reader(*multilingual, None, True), DEV + DEV_ABROAD),
    }


def file_of(model: Model) -> bytes:
    content = {
        "format": 1,
        **model.head,
        "centre": model.reader.centre,
        "lexicon": LEXICON,
        "learned": None,
    }
    text = json.dumps(content, default=lambda it: np.asarray(it, float).round(5).tolist())
    return text.encode() + b"\n"
