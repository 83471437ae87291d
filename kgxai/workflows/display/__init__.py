"""Results as HTML, tables and JSON, for notebooks, the report and the terminal."""
