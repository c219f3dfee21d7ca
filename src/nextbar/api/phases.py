"""Market phases as tables."""

from collections.abc import Iterable, Mapping

import pandas as pd

from nextbar.data.history import stamped
from nextbar.evaluate.ledger import LossesBySeries
from nextbar.evaluate.tables import scores_by
from nextbar.features.asset import Asset
from nextbar.features.regimes import Phases


def phase_table(asset: Asset, timezone: str | None) -> pd.DataFrame:
    """A row per bar from the first fit on: the likelier `phase`, and the probability of `turbulent`."""
    phases = Phases.of(asset)
    columns = {
        "time": stamped(asset.history.time, timezone),
        "phase": phases.names,
        "turbulent": phases.turbulent,
    }
    return pd.DataFrame({"series": asset.history.name} | columns).dropna().reset_index(drop=True)


def latest_phases(assets: Iterable[Asset], timezone: str | None) -> pd.DataFrame:
    return pd.concat([phase_table(asset, timezone).tail(1) for asset in assets], ignore_index=True)


def scores_by_phase(ledgers: LossesBySeries, assets: Mapping[str, Asset]) -> pd.DataFrame:
    labels = {name: Phases.of(assets[name]).names[ledger.bar] for name, ledger in ledgers.items()}
    return scores_by(ledgers, labels, "phase")
