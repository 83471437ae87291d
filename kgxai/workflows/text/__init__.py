"""Concepts and sentences, on a workspace."""
