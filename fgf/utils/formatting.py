"""Format rates, ratios and names for display."""

import math
import re


def format_percent(rate: float, low: float = math.nan, high: float = math.nan, sign: str = "", digits: int = 1) -> str:
    """Format the fraction `rate` in percent, without the symbol, followed by the interval `[low, high]` if given.

    `sign` is the sign option of a format specification, and `digits` is the number of decimals.

    >>> format_percent(0.3141, 0.25, 0.4), format_percent(0.02, sign="+"), format_percent(math.nan)
    ('31.4 [25.0, 40.0]', '+2.0', '-')
    """
    if math.isnan(rate):
        return "-"
    rate_text, low_text, high_text = (f"{100 * value:{sign}.{digits}f}" for value in (rate, low, high))
    return rate_text if math.isnan(low) else f"{rate_text} [{low_text}, {high_text}]"


def format_far(far: float) -> str:
    """Format the fraction `far` as a percentage without trailing zeros.

    >>> format_far(0.001)
    '0.1%'
    """
    return f"{100 * far:g}%"


def format_ratio(ratio: float, low: float = math.nan, high: float = math.nan) -> str:
    """Format `ratio`, followed by the interval `[low, high]` if given.

    >>> format_ratio(1.524, 1.3, 12.4), format_ratio(0.0123), format_ratio(math.inf), format_ratio(math.nan)
    ('1.52 [1.30, 12]', '0.012', 'inf', '-')
    """
    if math.isnan(ratio):
        return "-"
    ratio_text, low_text, high_text = map(_format_ratio_value, (ratio, low, high))
    return ratio_text if math.isnan(low) else f"{ratio_text} [{low_text}, {high_text}]"


def _format_ratio_value(value: float) -> str:
    if value >= 10:
        return f"{value:,.0f}"
    return f"{value:,.3f}" if 0 < value < 0.02 else f"{value:,.2f}"


def format_list(items: list[str]) -> str:
    """Join `items` as an English enumeration.

    >>> format_list([]), format_list(["a"]), format_list(["a", "b", "c"])
    ('', 'a', 'a, b and c')
    """
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def replace_control_characters(text: str) -> str:
    r"""Replace surrogates, and the control characters that a terminal would interpret, with "?". Newlines stay.

    >>> replace_control_characters("a\x1b[2J\n")
    'a?[2J\n'
    """
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "?", text)


def format_rate(rate: float) -> str:
    """Format an error rate as a percentage with three significant digits, or two below 1%.

    >>> [format_rate(rate) for rate in (0.49, 0.0206, 0.00009999, 0, 1)]
    ['49.0%', '2.06%', '0.010%', '0%', '100%']
    """
    if rate in (0, 1):
        return f"{rate:.0%}"
    significant_digits = 3 if rate >= 0.00995 else 2
    rounded_percent = float(f"{100 * rate:.{significant_digits}g}")
    decimals = significant_digits - 1 - math.floor(math.log10(rounded_percent))
    return f"{rate:.{decimals}%}"


def format_far_exponent(far: float) -> str:
    """Format a FAR in scientific notation.

    >>> format_far_exponent(0.0001), format_far_exponent(0.025)
    ('1e-4', '2.5e-2')
    """
    mantissa, exponent = f"{far:e}".split("e")
    return f"{float(mantissa):g}e{int(exponent)}"
