"""Recommenders to be explained."""
