"""`kgxai experiment`: datasets × teachers × explainers × seeds, tuned alike and tabulated."""
