"""The blocking API, generated from _async/ but for runtime.py."""
