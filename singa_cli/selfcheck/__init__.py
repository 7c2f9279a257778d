"""Checks that a device gives the right numbers: the ladder of `singa devices --check`, and the check at first use."""
