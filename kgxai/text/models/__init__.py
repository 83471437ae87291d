"""Models that give a rating, a sentence or both for a user and an item."""
