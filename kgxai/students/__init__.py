"""Readable models that learn from a teacher's answers and explain them."""
