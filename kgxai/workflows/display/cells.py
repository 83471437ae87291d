"""Figures and tables as plain text, before the terminal or a page lays them out."""


def figure(value: float | None, style: str = ".3f") -> str:
    return "n/a" if value is None else format(value, style)
