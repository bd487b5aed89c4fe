"""Protobuf's variable-length integers, where they stand outside a message."""

_MOST_BITS = 70


def read_varints(data: bytes | memoryview, position: int, count: int) -> tuple[list[int], int]:
    """`count` numbers, and the position after them. Raises ValueError if the data ends first."""
    numbers: list[int] = []
    number = shift = 0
    while len(numbers) < count:
        if position >= len(data) or shift >= _MOST_BITS:
            raise ValueError("a number is cut short or malformed")
        byte = data[position]
        position += 1
        number |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            numbers.append(number)
            number = shift = 0
    return numbers, position
