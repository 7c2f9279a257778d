"""What a net can read. Importing the package declares them all."""

from singa.datasets.inputs.base import Input
from singa.datasets.inputs.columns import Columns
from singa.datasets.inputs.numbers import Numbers, Series
from singa.datasets.inputs.picture import Picture
from singa.datasets.inputs.tokens import Tokens
from singa.datasets.inputs.windows import Windows

__all__ = ["Columns", "Input", "Numbers", "Picture", "Series", "Tokens", "Windows"]
