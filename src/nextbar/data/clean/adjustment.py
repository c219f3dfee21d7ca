"""Splits, payouts and changes of units, as an adjustment to each bar's return. Levels are never rewritten.

Any column may be wrong, so what each one claims is weighed against the others and against the prices.
"""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from nextbar.data.bars import Bars
from nextbar.data.clean.moves import IF_REAL, PAST, UNDONE, Factors, Moves, times_usual
from nextbar.data.clean.splits import SIZEABLE, detected_splits, given_splits, listed_splits
from nextbar.data.clean.total_returns import from_adjusted_close, from_returns
from nextbar.data.clean.units import FAR_APART, unit_changes
from nextbar.data.findings import Findings
from nextbar.data.history import History
from nextbar.data.vocabulary import GIVEN_SPLIT, PAYOUTS, RETURNS, ROLES
from nextbar.support.arrays import Flags, Floats

_GIVEN = "a split given by --split"
_IMPLIED = "a split or payout that the adjusted close shows"
_LISTED = "a split that the file lists"
_PAYOUT = "a payout that the file lists"
_UNSHOWN = "a step in the adjusted close that the prices do not show"
_STATED = "a split or payout that the column of returns shows"
_DETECTED = "what looks like a split"
_UNITS = "a change of units, such as between pence and pounds"
_ADVICE = {_DETECTED: IF_REAL, _UNITS: f"Forecasts are in the last bar's units. {IF_REAL}"}

# The prices can settle a disagreement only if it is this large, in logs, and this many usual moves.
_SMALLEST_DISPUTE, _TIMES_USUAL = 0.03, 5
_LARGEST_HIDDEN = 0.08  # in logs; a good day can hide a smaller dividend
_NEVER_HIDDEN = np.log(1.9)  # however wild the series; and a good month can hide less


class _Adjustments:
    """Each bar's factor, NaN until some evidence covers it, and the reasons for those worth reporting."""

    def __init__(self, factors: Floats) -> None:
        self.factors = factors
        self.reasons = dict.fromkeys(np.flatnonzero(_is_sizeable(factors)).tolist(), _IMPLIED)

    def overrule(self, source: Factors, reason: str) -> None:
        rows, ratios = source
        self.factors[rows] = ratios
        self.reasons |= dict.fromkeys(rows.tolist(), reason)

    def fill(self, source: Factors, reason: str) -> None:
        rows, ratios = source
        unknown = np.isnan(self.factors[rows])
        self.factors[rows[unknown]] = ratios[unknown]
        self.reasons |= dict.fromkeys(rows[unknown & (ratios != 1)].tolist(), reason)


def with_adjustments(bars: Bars, history: History, findings: Findings) -> History:
    extras = {name: values for name, values in bars.values.items() if name not in ROLES}
    cash = [values for name, values in extras.items() if PAYOUTS.fullmatch(name)]
    returns = [values for name, values in extras.items() if RETURNS.search(name.replace("_", " "))]
    with np.errstate(all="ignore"):
        moves = Moves(history.close)
        if "adj_close" in bars.values:
            found = _Adjustments(from_adjusted_close(bars, moves, findings))
        else:
            found = _Adjustments(np.full(len(bars), np.nan))
        if "split" in bars.values:
            found.fill(listed_splits(bars["split"], history), _LISTED)
        if cash or "adj_close" in bars.values or "split" in bars.values:
            _settle_disputes(bars, _listed_payouts(cash, history.close), moves, found)
        if returns:
            rows, ratios = from_returns(returns, moves)
            unexplained = ~np.isin(rows, list(found.reasons))
            found.overrule((rows[unexplained], ratios[unexplained]), _STATED)
        if len(moves.gaps):
            _add_detected_splits(history, moves, found)
            _add_unit_changes(bars, moves, found)
        if GIVEN_SPLIT in bars.values:
            found.overrule(given_splits(bars[GIVEN_SPLIT], history, findings), _GIVEN)
    found.factors[np.isnan(found.factors)] = 1
    _report(bars, found, findings)
    return _adjusted(history, found)


def _settle_disputes(bars: Bars, payouts: dict[int, float], moves: Moves, found: _Adjustments) -> None:
    """Where the adjusted close, the listed events and the prices clearly disagree, take what the prices show."""
    claimed = (found.factors > 1 + _SMALLEST_DISPUTE) | (found.factors < 1 - _SMALLEST_DISPUTE)
    splits = bars.values.get("split")
    if splits is not None:
        claimed |= (splits > 0) & (splits != 1)
    claimed[[row for row, payout in payouts.items() if payout > 1 + _SMALLEST_DISPUTE]] = True
    for row in np.flatnonzero(claimed & (moves.growth > 0)).tolist():
        payout, split = payouts.get(row, 1), splits[row] if splits is not None and splits[row] > 0 else 1
        choices = {1.0: _UNSHOWN}
        for ratio in (split, 1 / split) if _is_sizeable(split) else (split,):
            choices.setdefault(ratio, _LISTED)
        for ratio in (payout, payout * split):
            choices.setdefault(ratio, _PAYOUT)
        best = _clearly_better(np.array(list(choices), float), found.factors[row], moves, row)
        if best is not None and not (best == 1 and _could_hide(bars, row, found.factors[row])):
            found.overrule(_at(row, best), choices[best])


def _clearly_better(ratios: Floats, factor: float, moves: Moves, row: int) -> float | None:
    """The ratio that best explains the bar's move, if it leaves under half of what the present factor does."""
    fall, present = -np.log(moves.growth[row]), np.log(factor) if factor > 0 else 0
    errors = np.abs(np.log(ratios) - fall)
    best = float(ratios[errors.argmin()])
    dispute = abs(np.log(best) - present)
    smallest = _LARGEST_HIDDEN if best == 1 and present > 0 else _SMALLEST_DISPUTE
    if errors.min() >= abs(present - fall) / 2 or dispute <= smallest:
        return None
    beyond_chance = min(_TIMES_USUAL * moves.usual(row), _NEVER_HIDDEN if best == 1 else SIZEABLE)
    return best if dispute > beyond_chance else None


def _could_hide(bars: Bars, row: int, factor: float) -> bool:
    """A week or a month may fall by a payout and then recover, but its range is wide if so."""
    return bool(np.log(bars["high"][row] / bars["low"][row]) > np.log(factor) / 2 > 0)


def _listed_payouts(columns: list[Floats], close: Floats) -> dict[int, float]:
    """The adjustment for each listed payout, by row: the last close over what the payout leaves of it."""
    if not columns:
        return {}
    cash = np.nansum(columns, axis=0)
    # A figure on every row is a yearly rate, not a payment.
    rows = np.flatnonzero((cash[1:] > 0) & (cash[:-1] == 0)) + 1
    shares = cash[rows] / close[rows - 1]
    shares[shares >= 1] /= 100  # listed in pence, beside prices in pounds
    return {row: 1 / (1 - share) for row, share in zip(rows.tolist(), shares, strict=True) if 0 < share < 1}


def _add_detected_splits(history: History, moves: Moves, found: _Adjustments) -> None:
    """The file's columns may all have missed a split, but only a large one is believed against them."""
    rows, ratios = detected_splits(history, moves)
    found.fill((rows, ratios), _DETECTED)
    for row, ratio in zip(rows, ratios, strict=True):
        # The way back from a bad tick also looks like a split.
        earlier = moves.gaps[(moves.gaps < row) & (moves.gaps >= row - PAST)][-1:]
        undoes = (
            np.abs(np.log(moves.growth[earlier] * moves.growth[row])) < UNDONE * abs(np.log(ratio))
        ).any()
        missed = abs(np.log(found.factors[row])) < _SMALLEST_DISPUTE and abs(np.log(ratio)) > _NEVER_HIDDEN
        if missed and (not undoes or earlier[0] in found.reasons):
            found.overrule(_at(row, ratio), _DETECTED)


def _add_unit_changes(bars: Bars, moves: Moves, found: _Adjustments) -> None:
    for row, ratio in zip(*unit_changes(bars, moves), strict=True):
        reason = found.reasons.get(row)
        tenfold = 1 / FAR_APART < ratio < FAR_APART
        if reason == _DETECTED or (reason in (_IMPLIED, _STATED) and not tenfold):
            # The factor stands. It is a split only if the volume shows that the shares were recounted.
            recount = np.log(times_usual(bars["volume"], row)) / np.log(ratio)
            found.reasons[row] = reason if recount > 0.5 else _UNITS
        elif reason in (None, _UNSHOWN):
            payout = found.factors[row] if found.factors[row] > 0 else 1
            found.overrule(_at(row, ratio * payout), _UNITS)


def _adjusted(history: History, found: _Adjustments) -> History:
    """A change of units, unlike a split, changes no number of shares."""
    rows = [row for row, reason in found.reasons.items() if reason == _UNITS]
    if not rows:
        return replace(history, adjustment=found.factors)
    units = np.ones(len(history))
    units[rows] = found.factors[rows]
    return replace(history, adjustment=found.factors / units).requoted(units)


def _report(bars: Bars, found: _Adjustments, findings: Findings) -> None:
    for row, reason in sorted(found.reasons.items()):
        time, factor = bars.time[[row]], found.factors[row]
        if reason == _UNSHOWN:
            findings.add(bars.name, "ignored", f"{reason} (it is not used)", time)
        elif factor != 1:
            detail = f"{1 - 1 / factor:.0%} of the price" if reason == _PAYOUT else _as_ratio(factor)
            findings.add(bars.name, "adjusted", reason, time, detail=detail, advice=_ADVICE.get(reason, ""))


def _at(row: int, ratio: float) -> Factors:
    return np.array([row]), np.array([ratio])


def _is_sizeable(ratios: Floats | float) -> Flags:
    return np.greater(ratios, np.exp(SIZEABLE)) | np.less(ratios, np.exp(-SIZEABLE))


def _as_ratio(ratio: float) -> str:
    if ratio < 1 / FAR_APART:
        return f"1:{1 / ratio:.0f}"
    simple = Fraction(ratio).limit_denominator(10 if ratio > 1 else 100)
    exact = abs(float(simple) / ratio - 1) < 1e-3
    return f"{simple.numerator}:{simple.denominator}" if exact else f"{ratio:.3g}:1"
