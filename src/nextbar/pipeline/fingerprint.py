"""Recognise a fitted series in newer prices, without keeping its prices in the model."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nextbar.features.asset import Asset

_FINGERPRINT_BARS = 60  # part of the format of saved models
_REVISION = 0.4  # of the spread of the changes; an unrelated series differs by three times this


class SeriesFingerprint(NamedTuple):
    """Where a fitted series ended, and its last changes."""

    time: np.datetime64
    signs: NDArray[np.int8]  # of its last changes
    changes: NDArray[np.float16]  # and roughly their sizes; NaN if the model did not keep them

    @classmethod
    def of(cls, asset: Asset, bars: int | None = None) -> "SeriesFingerprint":
        changes = np.append(np.zeros(_FINGERPRINT_BARS), asset.whole_change[1:bars])[-_FINGERPRINT_BARS:]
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
