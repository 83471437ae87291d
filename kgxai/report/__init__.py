"""`kgxai report`: one HTML file on a teacher and its explainers."""
