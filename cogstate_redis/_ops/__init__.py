"""The logic, written once, as generators that yield effects."""
