"""Which samples are held out. Importing the package declares every rule."""

from singa.datasets.splits.base import Division, Shares, SplitRule
from singa.datasets.splits.by_content import ByContent
from singa.datasets.splits.by_time import ByTime
from singa.datasets.splits.shuffled import Shuffled

__all__ = ["ByContent", "ByTime", "Division", "Shares", "Shuffled", "SplitRule"]
