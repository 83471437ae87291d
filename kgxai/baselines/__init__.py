"""Explainers that need no teacher, against which students are measured."""
