"""A time zone as a table, for programs that must read a date's hour exactly as Python does."""

import numpy as np
import pandas as pd

from bayesnet_mlc._typing import Floats
from bayesnet_mlc.values.times import to_zone

_DAY, _QUARTER_HOUR = 86400, 900
_FIRST_DAY, _LAST_DAY = -25_567, 47_482  # 1900 and 2100.


def utc_offsets(zone: str) -> tuple[Floats, Floats]:
    """Give the times at which a zone's clocks change, and the offsets around them, in seconds.

    >>> changes, offsets = utc_offsets("Europe/Oslo")
    >>> float(offsets[np.searchsorted(changes, pd.Timestamp("2024-07-01").timestamp())])
    7200.0
    """

    def offsets(seconds: np.ndarray) -> Floats:
        times = pd.to_datetime(seconds, unit="s", utc=True).tz_convert(to_zone(zone))
        return np.asarray((times.tz_localize(None) - times.tz_convert(None)).total_seconds())

    days = np.arange(_FIRST_DAY, _LAST_DAY) * _DAY
    changing = days[:-1][np.diff(offsets(days)) != 0]
    times = np.union1d(days[:1], changing[:, None] + np.arange(0, _DAY + 1, _QUARTER_HOUR))
    found = offsets(times)
    is_new = np.diff(found, prepend=np.nan) != 0
    return times[is_new][1:].astype(np.float64), found[is_new]
