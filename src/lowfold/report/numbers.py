"""Numbers as a reader expects them."""


def number(value: float, digits: int = 3, *, sign: bool = False) -> str:
    """Round to significant digits, but write thousands in full, and use a true minus sign.

    Examples
    --------
    >>> number(-0.012345), number(123456.7), number(2.5, sign=True)
    ('−0.0123', '123,457', '+2.5')
    """
    plus = "+" * sign
    is_long = 10**digits - 0.5 <= abs(value) < 1e12
    text = format(value + 0.0, f"{plus},.0f" if is_long else f"{plus}.{digits}g")
    return f"−{text[1:]}" if text[0] == "-" else text
