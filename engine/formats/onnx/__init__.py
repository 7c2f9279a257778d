"""Export to ONNX. It translates the inference graph's ops and formulas, so it knows no layers and suits them all.

Its modules import `onnx`, which is an extra.
"""
