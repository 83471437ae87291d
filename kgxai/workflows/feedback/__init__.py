"""Dislikes that are stored, and the rankings that honour them."""
