"""Concepts: the words of reviews that tell the rating, in named groups."""
