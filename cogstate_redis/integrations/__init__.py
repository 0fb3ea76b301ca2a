"""Adapters for agent frameworks. Each needs its own extra, and none is imported here."""
