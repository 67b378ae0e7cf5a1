"""Numbers as people print them."""

import math
import re

_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?")
_WRAPPED = re.compile(r"(?:[\w.]+\(\[?|\[)([^,()\[\]]+)\]?(?:, *\w+=.*)?\)?")


def parse_number(text: str) -> float | None:
    """Also `1,234.5`, `93.5%` and `tensor(0.5)`."""
    text = text.strip().removesuffix("%").replace("\u2212", "-")
    if wrapped := _WRAPPED.fullmatch(text):
        text = wrapped[1]
    try:
        return None if "_" in text else float(text.replace(",", "") if _GROUPED.fullmatch(text) else text)
    except ValueError:
        return None


def parse_counter(text: str) -> float | None:
    """An int where it is whole. Of `3/10`, the 3."""
    number = parse_number(text.partition("/")[0])
    if number is None or not math.isfinite(number):
        return None
    return int(number) if number.is_integer() else number


def is_reprint(value: float, again: float) -> bool:
    """Whether they may be one number. Transformers prints it whole or to four digits, then to four places."""
    if not math.isfinite(value):
        return False
    short = f"{value:.3e}"
    slack = 5 * 10.0 ** (int(short.partition("e")[2]) - 4) if float(short) == value else 0
    return abs(value - again) <= 1.001 * (slack + 5e-5 * (round(again, 4) == again))
