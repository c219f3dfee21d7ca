"""The backtest's conclusion, in plain words."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from nextbar.evaluate.ledger import Ledger

_FEWEST = 30
_CRITICAL = 1.645


@dataclass(frozen=True)
class Verdict:
    range_skill: bool
    beats_garch: bool
    sentences: tuple[str, ...]

    def __str__(self) -> str:
        return "\n".join(self.sentences)


def judge(ledgers: Mapping[str, Ledger]) -> Verdict:
    """Compare pinball losses at the first step, with all the series' losses of one date summed."""
    frames = [
        pd.DataFrame(ledger.pinball[:, 0], ledger.time, list(ledger.models)) for ledger in ledgers.values()
    ]
    losses = pd.concat(frames).dropna().groupby(level=0).sum() if frames else pd.DataFrame()
    if len(losses) < _FEWEST:
        return Verdict(False, False, ("There is too little history to tell how good this forecast is.",))
    better, sentences = {}, []
    for model, label in (("random_walk", "the random walk"), ("garch", "GARCH")):
        gain = losses[model] - losses["nextbar"]
        better[model] = bool(gain.mean() * np.sqrt(len(gain)) > _CRITICAL * gain.std())
        sentences.append(
            f"Its range is {'' if better[model] else 'not clearly '}better than that of {label}."
        )
    return Verdict(better["random_walk"], better["garch"], tuple(sentences))
