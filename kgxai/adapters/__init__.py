"""Models of other libraries, as teachers."""
