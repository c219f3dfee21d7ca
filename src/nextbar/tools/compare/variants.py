"""The variants in a comparison, and the inputs that they share."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from typing import Any

from nextbar.api.inputs import FUNCTION, WITH, input_groups, load_covariates, make_panel
from nextbar.data.prices import Prices
from nextbar.features.drivers import Covariate
from nextbar.features.groups import Columns, Group, View
from nextbar.features.panel import Panel, ScaledPanel
from nextbar.features.volatility import VolatilityForecast
from nextbar.settings import Settings, make_settings
from nextbar.support.options import names

INPUT_SETTINGS = ("features", "covariates", "lag", "events")


@dataclass(frozen=True, eq=False)
class Variant:
    name: str
    prices: Prices
    settings: Settings
    covariates: Mapping[str, Covariate]
    counterpart: str = "base"  # what the base is called beside it
    subject: str = ""  # the one input that it adds or leaves out, if that is all it does
    adds: bool = False

    def changed(self, name: str, changes: Mapping[str, Any], **fields: Any) -> "Variant":
        """With other settings, which are checked."""
        values = {setting: getattr(self.settings, setting) for setting in names(Settings)}
        settings = make_settings(values | dict(changes))
        if "covariates" not in fields and changes.keys() & {"covariates", "lag"}:
            if not settings.covariates and "lag" not in changes:
                settings = replace(settings, lag=())
            fields["covariates"] = load_covariates(self.prices, settings)
        return replace(self, name=name, settings=settings, **fields)

    @cached_property
    def groups(self) -> dict[str, Group]:
        return input_groups(self.prices, self.settings, self.covariates)

    @property
    def functions(self) -> tuple[Any, ...]:
        return tuple(item for item in self.settings.features if not isinstance(item, str) or ".py:" in item)

    def source_of(self, group: str) -> Hashable:
        """What tells a group from another variant's of the same name."""
        if group.startswith(WITH):
            return id(self.covariates[group.removeprefix(WITH)])
        return _identities(self.functions) if group.startswith(FUNCTION) else None

    @property
    def inputs(self) -> Hashable:
        """Equal for variants whose networks see the same numbers."""
        return _identities(self.settings.events), *((name, self.source_of(name)) for name in self.groups)

    @property
    def identity(self) -> Hashable:
        return self.inputs, replace(self.settings, **dict.fromkeys(INPUT_SETTINGS, ()))  # type: ignore[arg-type]


class SharedInputs:
    """Gives each variant the panel that a backtest would, computing each group of columns once."""

    def __init__(self, base: Variant, panel: Panel) -> None:
        self._assets = {_identities(base.settings.events): panel}
        self._scales: dict[Hashable, dict[str, VolatilityForecast]] = {}
        self._columns: dict[Hashable, dict[str, Columns]] = {}
        self._latest: tuple[Hashable, Panel] = (None, panel)  # only one, since its inputs are large
        self._variants: list[Variant] = []  # held, so that no `id` in a key is used again

    def panel(self, variant: Variant) -> Panel:
        if self._latest[0] == variant.inputs:
            return self._latest[1]
        self._variants.append(variant)
        events = _identities(variant.settings.events)
        if events not in self._assets:
            self._assets[events] = make_panel(variant.prices, variant.settings, variant.covariates)
        # Every column is in units of the scale, which highs and lows sharpen and phases shift.
        scale = events, "ranges" in variant.groups, "phases" in variant.groups
        groups = {
            name: _remembered(group, self._columns.setdefault((scale, name, variant.source_of(name)), {}))
            for name, group in variant.groups.items()
        }
        series, timescale = self._assets[events].series, self._assets[events].timescale
        if scale not in self._scales:
            self._scales[scale] = Panel(series, timescale, groups).scales
        panel = ScaledPanel(series, timescale, groups, self._scales[scale])
        self._latest = variant.inputs, panel
        return panel


def _remembered(group: Group, memory: dict[str, Columns]) -> Group:
    def columns(view: View) -> Columns:
        if view.history.name not in memory:
            memory[view.history.name] = group.columns(view)
        return memory[view.history.name]

    return group._replace(columns=columns)


def _identities(items: tuple[Any, ...]) -> Hashable:
    return tuple(str(item) if isinstance(item, str | PathLike) else id(item) for item in items)
