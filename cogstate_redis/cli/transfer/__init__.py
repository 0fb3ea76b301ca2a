"""`cogstate import` and `cogstate export`."""
