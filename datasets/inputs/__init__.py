"""What a net can read. Importing the package declares them all."""

from singa.datasets.inputs.base import Input
from singa.datasets.inputs.columns import Columns
from singa.datasets.inputs.numbers import Numbers
from singa.datasets.inputs.picture import Picture

__all__ = ["Columns", "Input", "Numbers", "Picture"]
