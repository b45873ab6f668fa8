"""Measured numbers as people write them."""


def readable(value: float, digits: int = 4) -> str:
    """At least `digits` significant digits. A score of 23,450 gets no exponent."""
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e9 else f"{value:.{digits}g}"
