"""Finding the fewest reasons whose masking takes an item out of a list."""
