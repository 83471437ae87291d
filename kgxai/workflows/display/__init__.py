"""Results as HTML and as tables, for notebooks and for the report."""
