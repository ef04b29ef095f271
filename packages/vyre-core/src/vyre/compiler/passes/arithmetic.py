"""Integer arithmetic on sizes that are known at compile time."""


def ceil_div(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
