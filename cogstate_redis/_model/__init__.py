"""Pure values and merge rules: no Redis."""
