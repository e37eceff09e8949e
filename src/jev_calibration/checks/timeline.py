"""A monitored log, one window of time after another."""

import numpy as np

from jev_calibration.arrays import MISSING
from jev_calibration.metrics.sample import NO_VALUE, Sample
from jev_calibration.runs.sample_fit import MATERIAL
from jev_calibration.runs.windows import days_of, watched, windows_of
from jev_calibration.text import counted


class Timeline:
    """A log's windows in order, from the contract's `since`."""

    def __init__(self, sample: Sample) -> None:
        monitor = sample.contract.monitor
        days = days_of(sample.run, monitor)
        assert monitor
        assert days
        self.sample, self.noun = sample, monitor.window
        self.windows = dict(sample.split(windows_of(watched(days, monitor), monitor)))
        self.windows.pop(NO_VALUE, None)
        self.lack: str | None = None
        """Why nothing can be watched."""
        undated, rows = np.count_nonzero(days.codes[sample.rows] == MISSING), len(sample.rows)
        if undated > MATERIAL * rows:
            self.lack = f"{undated:,} of {counted(rows, 'row')} have no `{monitor.field}`"
        elif not self.windows:
            self.lack = f"no row is dated {monitor.since} or later" if rows else "there are no rows"
