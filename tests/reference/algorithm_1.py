"""Hu and Khan's Algorithm 1 in PyTorch, written from the paper. It shares nothing with pg_enn.

Run as a script, it writes tests/model/fixtures/algorithm_1.json. bench/recipe.py trains with it.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from transformers import AutoModel

Texts = Sequence[Sequence[int]]


class Evidential(nn.Module):
    """A network from word embeddings to the strengths of a Dirichlet."""

    words: nn.Module
    output: nn.Linear

    def features(self, embeddings: Tensor, mask: Tensor) -> Tensor:
        raise NotImplementedError

    def embed(self, texts: Texts) -> tuple[Tensor, Tensor]:
        longest, device = max(map(len, texts)), self.output.weight.device
        ids = torch.tensor([[*text, *[-1] * (longest - len(text))] for text in texts]).to(device)
        return self.words(ids.clamp(min=0)), ids >= 0

    def forward(self, embeddings: Tensor, mask: Tensor) -> Tensor:
        return nn.functional.softplus(self.output(self.features(embeddings, mask))) + 1


class Bert(Evidential):
    """Section 4.3: one linear layer on the pooled output."""

    def __init__(self, backbone: str | Path, classes: int) -> None:
        super().__init__()
        self.encoder = AutoModel.from_pretrained(backbone, dtype=torch.float32)
        self.words = self.encoder.get_input_embeddings()
        self.dropout = nn.Dropout(0.3)
        self.output = nn.Linear(self.encoder.config.hidden_size, classes)

    def features(self, embeddings: Tensor, mask: Tensor) -> Tensor:
        pooled = self.encoder(inputs_embeds=embeddings, attention_mask=mask.long()).pooler_output
        features: Tensor = self.dropout(pooled)
        return features


class Gru(Evidential):
    """Two layers of 128 units over embeddings of 50, read at each text's last word."""

    def __init__(self, vocabulary: int, classes: int) -> None:
        super().__init__()
        self.words = nn.Embedding.from_pretrained(0.1 * torch.randn(vocabulary, 50), False)
        self.gru = nn.GRU(50, 128, num_layers=2, batch_first=True)
        self.dropout = nn.Dropout(0.1)
        self.output = nn.Linear(128, classes)

    def features(self, embeddings: Tensor, mask: Tensor) -> Tensor:
        states = self.gru(embeddings)[0]
        features: Tensor = self.dropout(states[torch.arange(len(states)), mask.sum(1) - 1])
        return features


def fit(alpha: Tensor, labels: Tensor) -> Tensor:
    """Equation 9, from the Dirichlet's first two moments."""
    y = nn.functional.one_hot(labels.to(alpha.device), alpha.shape[1])
    strength = alpha.sum(1, keepdim=True)
    mean, square = alpha / strength, alpha * (alpha + 1) / (strength * (strength + 1))
    return (y**2 - 2 * y * mean + square).sum(1).mean()


def vacuity(alpha: Tensor) -> Tensor:
    """Equation 6, for each row."""
    return alpha.shape[1] / alpha.sum(1)


@dataclass
class Trainer:
    model: Evidential
    adam: torch.optim.Adam
    beta_in: float
    beta_oe: float
    beta_ad: float
    delta_off: float

    def descend(self, objective: Tensor) -> None:
        self.adam.zero_grad(set_to_none=False)
        torch.autograd.backward(objective)
        nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.adam.step()

    def pretrain(self, texts: Texts, labels: Tensor) -> None:
        self.descend(fit(self.model(*self.model.embed(texts)), labels))

    def perturbation(self, x: Tensor, mask: Tensor, labels: Tensor) -> Tensor:
        """Lines 5 to 7. The loss is that of the model itself, so nothing is dropped."""
        was_training = self.model.training
        x = x.detach().requires_grad_()
        [gradient] = torch.autograd.grad(fit(self.model.eval()(x, mask), labels), x)
        self.model.train(was_training)
        start = torch.empty_like(x).uniform_(-self.delta_off, self.delta_off)
        return (start + self.delta_off * gradient.sign()).clamp(-self.delta_off, self.delta_off)

    def iterate(self, texts: Texts, labels: Tensor, outliers: Texts) -> Tensor | None:
        """Lines 3 to 8. It returns the perturbation of each token."""
        alpha = self.model(*self.model.embed(texts))
        self.descend(fit(alpha, labels) + self.beta_in * vacuity(alpha).mean())
        if self.beta_oe:
            self.descend(-self.beta_oe * vacuity(self.model(*self.model.embed(outliers))).mean())
        if not self.beta_ad:
            return None
        x, mask = self.model.embed(texts)
        moved = self.perturbation(x, mask, labels)
        self.descend(-self.beta_ad * vacuity(self.model(x.detach() + moved, mask)).mean())
        return moved[mask]


def rounded(tensor: Tensor) -> list[float]:
    return tensor.detach().double().round(decimals=6).flatten().tolist()


def write_fixture() -> None:
    """Three iterations on the tiny BERT, with dropout off."""
    fixtures = Path(__file__).parent.parent / "model" / "fixtures"
    texts = [[2, 4, 3], [2, 10, 11, 12, 13, 7, 3], [2, 5, 11, 3], [2, 13, 8, 9, 3]]
    outliers, labels = [[2, 14, 15, 3], [2, 16, 10, 14, 14, 3]], torch.tensor([0, 1, 2, 1])
    options = {"beta_in": 0.1, "beta_oe": 0.7, "beta_ad": 0.4, "delta_off": 0.05}
    torch.manual_seed(0)
    model = Bert(fixtures / "bert", 3).eval()
    nn.init.normal_(model.output.weight)
    nn.init.zeros_(model.output.bias)
    fixture = {"texts": texts, "labels": labels.tolist(), "outliers": outliers, "rate": 0.001}
    fixture |= {"options": options, "output": rounded(model.output.weight)}
    trainer = Trainer(model, torch.optim.Adam(model.parameters(), 0.001), **options)
    iterations = []
    for _ in range(3):
        moved = trainer.iterate(texts, labels, outliers)
        assert moved is not None
        alpha = model(*model.embed(texts))
        losses = torch.stack([fit(alpha, labels), vacuity(alpha).mean()])
        after = {"perturbation": moved, "alpha": alpha, "losses": losses}
        iterations.append({name: rounded(values) for name, values in after.items()})
    text = json.dumps(fixture | {"iterations": iterations}, separators=(",", ":"))
    (fixtures / "algorithm_1.json").write_text(text + "\n")


if __name__ == "__main__":
    write_fixture()
