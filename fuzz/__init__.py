"""Fuzz targets, shared by the property tests in `tests/fuzz/` and by `run_atheris.py`."""
