"""Each recipe's settings, under the names and with the values that its post gave them."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any, Literal

from nextbar.settings import LONGEST_HORIZON
from nextbar.support.options import option


def _count(default: int | None, description: str, most: int, least: int = 1) -> Any:
    return option(default, description, ge=least, le=most)


def _rate(default: float, description: str) -> Any:
    return option(default, description, gt=0, le=1e6)


def _test_ratio(description: str = "The latest share of the examples, kept for the test.") -> Any:
    return option(0.1, description, gt=0, lt=1)


@dataclass(frozen=True)
class Run:
    """What may differ between one use of a model and the next."""

    horizon: int = _count(12, "How many bars past the end to forecast.", LONGEST_HORIZON)
    compare: bool = option(True, "Put nextbar's default model through the same test.")
    device: str = option("auto", "Where to train: auto, cpu, cuda or cuda:N.", metavar="NAME")
    tensorboard: Path | None = option(None, "Write training logs for TensorBoard here.", metavar="DIR")


@dataclass(frozen=True)
class RecipeSettings:
    seed: int = option(0, "The same seed gives the same result.")


@dataclass(frozen=True)
class WindowLstm(RecipeSettings):
    input_size: int = _count(1, "Prices in each window. Windows do not overlap.", LONGEST_HORIZON)
    num_steps: int = _count(30, "Windows in each example.", 4096)
    lstm_size: int = _count(128, "Units in each layer.", 2048)
    num_layers: int = _count(1, "Stacked LSTM layers.", 8)
    keep_prob: float = option(0.8, "Share of each layer's outputs that dropout keeps.", gt=0, le=1)
    forget_bias: float = option(1.0, "The forget gates' initial bias.", ge=-100, le=100)
    batch_size: int = _count(64, "Examples in each training step.", 4096)
    init_learning_rate: float = _rate(0.001, "RMSProp's learning rate in the first epochs.")
    learning_rate_decay: float = option(0.99, "What each later epoch multiplies it by.", gt=0, le=1)
    init_epoch: int = _count(5, "Epochs before the learning rate decays.", 100_000, least=0)
    max_epoch: int = _count(50, "Passes over the training examples.", 100_000)
    average: bool = option(True, "Keep the mean of the last epoch's weights, not the last step's.")
    normalize: bool = option(True, "Divide each window by the last price of the one before, less one.")
    test_ratio: float = _test_ratio()
    embed_size: int = _count(0, "Size of a learned vector for each stock.", 256, least=0)
    stock_count: int = _count(100, "Use at most this many stocks: those that start earliest.", 10_000)


@dataclass(frozen=True)
class StackedLstm(RecipeSettings):
    t_step: int = _count(60, "Prices in each example.", 4096)
    units: int = _count(50, "Units in each layer.", 2048)
    layers: int = _count(2, "Stacked LSTM layers.", 8)
    dropout: float = option(0.1, "Share of each layer's outputs dropped in training.", ge=0, lt=1)
    learning_rate: float = _rate(0.001, "Adam's learning rate.")
    batch_size: int = _count(32, "Examples in each training step.", 4096)
    epochs: int = _count(100, "Passes over the training examples.", 100_000)
    train_until: str | date | None = option(None, "Train up to this date and test after it.", metavar="DATE")
    test_ratio: float = _test_ratio("Without that date or a test file, the latest share kept for the test.")


@dataclass(frozen=True)
class HouseRnn(RecipeSettings):
    cell: Literal["relu", "rnn", "lstm", "gru"] = option(
        "relu", "The recurrent cell: relu, rnn (tanh), lstm or gru.", metavar="NAME"
    )
    n_neurons: int | None = _count(
        None, "Units: 1,000, or for lstm and gru as many as have the same number of weights.", 2048
    )
    n_steps: int = _count(36, "Bars in each example.", 4096)
    learning_rate: float = _rate(0.0001, "Adam's learning rate.")
    batch_size: int = _count(50, "Examples in each training step.", 4096)
    n_iter: int = _count(2000, "Training steps, at most.", 1_000_000)
    thresholds: tuple[float, ...] = option(
        (1e-3, 1e-4), "Keep the network as it first passes each MSE, and stop at the least.", metavar="X,Y"
    )
    runs: int = _count(3, "Networks trained, each from its own random start.", 32)
    test_ratio: float = _test_ratio(
        "One more network is trained without this latest share, and tested on it."
    )

    def __post_init__(self) -> None:
        if not 1 <= len(self.thresholds) <= 6 or not all(0 < value < 1e6 for value in self.thresholds):
            raise ValueError("--thresholds takes one to six positive numbers, as in --thresholds 1e-3,1e-4.")


@dataclass(frozen=True)
class Linear(RecipeSettings):
    x: str | None = option(None, "The column to regress on. By default, the previous price.", metavar="NAME")
    y: str | None = option(None, "The column to explain.", metavar="NAME")
    optimizer: Literal["both", "sgd", "adam"] = option("both", "sgd, adam or both.", metavar="NAME")
    sgd_learning_rate: float = _rate(0.0001, "Plain gradient descent's learning rate.")
    sgd_epochs: int = _count(100, "Its passes over the points.", 100_000)
    adam_learning_rate: float = _rate(0.001, "Adam's learning rate.")
    adam_epochs: int = _count(200, "Its passes over the points.", 100_000)
    batch_size: int = _count(10, "Points in each training step.", 65_536)
    rescale: bool = option(
        True, "Centre and scale a file's columns for training, so that these rates suit them."
    )
    test_ratio: float = _test_ratio("Without --x, the latest share of the prices, kept for the test.")
    points: int = _count(500, "Points to generate when there is no file.", 10_000_000, least=3)
    x_max: float = _rate(100.0, "Generated x is spread evenly from 0 to this.")
    true_intercept: float = option(1.0, "Of the generated line.", ge=-1e6, le=1e6)
    true_slope: float = option(2.0, "Of the generated line.", ge=-1e6, le=1e6)
    noise: float = option(3.0, "The standard deviation added to generated y.", ge=0, le=1e6)


SETTINGS: dict[str, type[RecipeSettings]] = {
    "window-lstm": WindowLstm,
    "stacked-lstm": StackedLstm,
    "house-rnn": HouseRnn,
    "linear": Linear,
}
