"""Metrics as functions of plain data. Each keeps one value per user or per pair."""
