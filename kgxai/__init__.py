"""kgxai."""
