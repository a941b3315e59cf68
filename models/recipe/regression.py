"""The two regressions that every reader is fitted by: on the stars, and on being a review at all."""

from collections.abc import Callable

import numpy as np
import torch

# A reader gives a text two numbers: how good its verdict is, and how lukewarm. These turn them into
# the logits of the stars. It is Anderson's stereotype model (1984), which keeps the stars in order.
SHAPES = np.array([[-1.0, -0.6, -0.15, 0.45, 1.0], [-0.6, 0.2, 0.6, 0.3, -0.5]], np.float32)

Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]


def minimise(loss: Loss, size: int, steps: int) -> np.ndarray:
    """L-BFGS in single precision, from zero. `loss` gives its value and its gradient."""
    point = torch.zeros(size, requires_grad=True)

    def evaluate() -> float:
        value, gradient = loss(point.detach().numpy())
        point.grad = torch.from_numpy(gradient.astype(np.float32))
        return float(value)

    optimiser = torch.optim.LBFGS([point], 1, steps, history_size=8, line_search_fn="strong_wolfe")
    optimiser.step(evaluate)
    return point.detach().numpy()


def log_softmax(logits: np.ndarray) -> np.ndarray:
    return torch.from_numpy(logits).log_softmax(1).numpy()


def cross_entropy(
    logits: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """The weighted sum over the rows, and its gradient in the logits."""
    logs = log_softmax(logits)
    value = -np.einsum("i,ij,ij->", weights, targets, logs, dtype=np.float64)
    return float(value), (np.exp(logs) - targets) * weights[:, None]


def log_odds(logits: np.ndarray) -> np.ndarray:
    """Of four or five stars against fewer."""
    sides = [np.logaddexp.reduce(it, axis=1) for it in (logits[:, 3:], logits[:, :3])]
    return np.asarray(sides[0] - sides[1])


def lack_of_evidence(logits: np.ndarray) -> np.ndarray:
    """As `Signals::lack_of_evidence` has it, for five classes."""
    return np.asarray(-(0.25 * logits.mean(1) + 0.75 * np.logaddexp.reduce(logits, axis=1)))
