"""ONNX's operators in our primitives. Importing the package fills the table."""

from singa.engine.formats.onnx.imported.operators import (  # noqa: F401
    elementwise,
    indexing,
    norms,
    products,
    recurrent,
    reductions,
    resize,
    shapes,
    windows,
)
