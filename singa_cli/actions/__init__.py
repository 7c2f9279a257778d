"""What the commands and `api.py` both call, each from start to end."""
