"""A fitted model, which is the walk-forward's last fold, and its forecast past the end of the prices."""

import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextbar.features.asset import Asset
from nextbar.features.groups.view import InputKind, InputName
from nextbar.features.inputs import InputSet
from nextbar.features.panel import Origins, Panel, build_panel
from nextbar.features.timescales import Timescale
from nextbar.models.protocol import COMBINED, Fold, Forecasts, State
from nextbar.pipeline.combine import Combination, Combiner, CombinerState
from nextbar.pipeline.run import Job, TargetRun, extra_inputs
from nextbar.pipeline.walk_forward import Block, Fit, in_blocks
from nextbar.settings import Settings

_FINGERPRINT_BARS = 60
_REVISION = 0.4  # of the spread of the changes; an unrelated series differs by three times this
_CALIBRATION_BARS = 1000  # of a new series
_RECENT = 250  # bars, in most of which a column must have values for the model to rely on it


class SeriesFingerprint(NamedTuple):
    """Where a fitted series ended, and how to know it again without keeping its prices."""

    time: np.datetime64
    signs: NDArray[np.int8]  # of its last changes
    changes: NDArray[np.float16]  # and roughly their sizes; NaN if the model did not keep them

    @classmethod
    def of(cls, asset: Asset, bars: int | None = None) -> "SeriesFingerprint":
        changes = np.append(np.zeros(_FINGERPRINT_BARS), asset.change[1:bars])[-_FINGERPRINT_BARS:]
        last = asset.history.time[:bars][-1]
        return cls(last, np.sign(changes).astype(np.int8), (100 * changes).astype(np.float16))

    def matches(self, asset: Asset) -> bool:
        """Allows for revised figures, and for another vendor's."""
        known = asset.known_by(self.time)
        if not known or asset.history.time[known - 1] != self.time:
            return False
        other, shared = SeriesFingerprint.of(asset, known), slice(-max(1, known - 1), None)
        if (other.signs == self.signs)[shared].mean() < 0.85:
            return False
        ours, theirs = self.changes[shared].astype(float), other.changes[shared].astype(float)
        moved = (ours != 0) | (theirs != 0)
        if np.isnan(ours).any() or not moved.any():
            return True
        # Any two series that keep rising have the same signs, so their ups and downs about that must agree too.
        spread = np.abs(ours[moved] - np.median(ours[moved])).mean() + 0.02 * np.abs(ours[moved]).mean()
        return bool(np.median(np.abs(ours - theirs)[moved]) <= _REVISION * spread)

    @property
    def distinctive(self) -> bool:
        """Whether a match is enough to know the series under another name."""
        return not np.isnan(self.changes).any() or np.bincount(self.signs + 1).max() <= 0.7 * len(self.signs)


@dataclass(frozen=True)
class ModelDescription:
    """What a model's arrays mean, and what newer prices must match. It holds no prices and no paths."""

    frequency: str
    timescale: Timescale
    horizon: int
    bars_needed: int  # for a series to be forecast
    price_column: str | None  # if the user chose one
    file_columns: tuple[str, ...]  # that it relies on
    events: bool
    layout: tuple[tuple[InputName, tuple[str, ...] | None], ...]  # each group's columns, in order
    combinations: tuple[Combination, ...]


@dataclass(frozen=True)
class FittedModel:
    settings: Settings
    description: ModelDescription
    evidence: dict[str, Any]  # the backtest's verdict and overall scores, as plain JSON
    fold: Fold
    fingerprints: dict[str, SeriesFingerprint]
    states: dict[str, dict[str, State]]  # by target, then model
    combiner_states: dict[str, dict[str, CombinerState]]  # by target, then series

    @classmethod
    def of(
        cls, job: Job, runs: dict[str, TargetRun], evidence: dict[str, Any], price_column: str | None
    ) -> "FittedModel":
        panel, plan, groups = job.panel, job.plan, job.inputs.groups
        assets = [panel.series[name] for name in plan.last.series]
        read = dict.fromkeys(column for group in groups.values() for column in group.reads)
        filled = [column for column in read if all(_is_filled(asset, column) for asset in assets)]
        layouts = (inputs.layout for inputs in (panel.inputs, *panel.extra_inputs.values()))
        description = ModelDescription(
            job.prices.frequency.label,
            panel.timescale,
            plan.horizon,
            plan.bars_to_join,
            price_column,
            file_columns=(*filled, *(group.name for group in groups if group.kind == InputKind.COLUMN)),
            events=bool(job.settings.events),
            layout=tuple(pair for layout in layouts for pair in layout.items()),
            combinations=job.combinations,
        )
        fingerprints = {asset.name: SeriesFingerprint.of(asset) for asset in assets}
        states = {target: run.live.states for target, run in runs.items() if run.live}
        combiner_states = {target: run.combiner_states for target, run in runs.items()}
        return cls(job.settings, description, evidence, plan.last, fingerprints, states, combiner_states)

    def fit(self, combination: Combination) -> Fit:
        return Fit(combination.models, self.fold, self.states[combination.target.name])

    def panel(self, assets: dict[str, Asset], inputs: InputSet) -> Panel:
        """With the columns that it was trained on, in that order, whatever today's defaults are."""
        targets = (combination.target for combination in self.description.combinations)
        groups = inputs.groups | extra_inputs(targets)
        layout = dict(self.description.layout)
        return build_panel(assets, {name: groups[name] for name in layout}, layout)

    def continues(self, asset: Asset) -> bool:
        """Whether it is one of the fitted series, with enough bars from before the fit."""
        known, needed = self.fingerprints.get(asset.name), self.description.bars_needed
        return known is not None and known.matches(asset) and asset.known_by(known.time) >= needed

    def renamed(self, name: str) -> "FittedModel":
        """With its only series under another name."""

        def rekeyed(by_series: dict[str, Any]) -> dict[str, Any]:
            return dict(zip([name], by_series.values(), strict=False))

        states = {target: rekeyed(by_series) for target, by_series in self.combiner_states.items()}
        fold = replace(self.fold, series=(name,))
        return replace(self, fold=fold, fingerprints=rekeyed(self.fingerprints), combiner_states=states)

    def forecast(self, combination: Combination, panel: Panel) -> Block:
        """From the last bar of each series that is long enough. The combiner first catches up on any newer bars."""
        needed, continued, new = self.description.bars_needed, {}, {}
        for name, asset in panel.series.items():
            if self.continues(asset):
                continued[name] = np.arange(asset.known_by(self.fingerprints[name].time) - 1, len(asset))
            elif len(asset) >= needed:
                new[name] = np.arange(max(needed - 1, len(asset) - _CALIBRATION_BARS), len(asset))

        states = copy.deepcopy(self.combiner_states[combination.target.name])
        latest = self._latest(Combiner(combination, states), panel, continued)
        # A new series can use only the models that were fitted to the whole panel.
        weighted = zip(combination.models, combination.priors, strict=True)
        models, priors = zip(*(pair for pair in weighted if not pair[0].per_series), strict=True)
        latest |= self._latest(Combiner(replace(combination, models=models, priors=priors)), panel, new)

        origins = {name: np.array([len(panel.series[name]) - 1]) for name in sorted(latest)}
        return Block(self.fold, origins, {COMBINED: np.concatenate([latest[name] for name in origins])})

    def _latest(self, combiner: Combiner, panel: Panel, origins: Origins) -> dict[str, Forecasts]:
        combination, latest = combiner.combination, {}
        tracked, wanted = combination.target.steps, combination.target.on(self.fold).steps
        if not combination.settings:  # nothing to catch up on
            origins = {name: bars[-1:] for name, bars in origins.items()}
        for block in in_blocks(origins.items(), len(wanted)):
            for name, bars, forecasts in self.fit(combination).forecast(panel, block).by_series():
                parts = slice(None) if tracked == wanted else list(map(wanted.index, tracked))
                at_tracked = {model: values[:, parts] for model, values in forecasts.items()}
                latest[name] = combiner.update(panel.volatility[name], bars, at_tracked)[-1:]
                if tracked != wanted:
                    last = {model: values[-1:] for model, values in forecasts.items()}
                    latest[name] = combiner.at_other_steps(name, wanted, last)
        return latest


def _is_filled(asset: Asset, column: str) -> bool:
    return bool(np.isfinite(getattr(asset.history, column)[-_RECENT:]).mean() > 0.5)
