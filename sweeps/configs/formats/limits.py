"""How much of a file is read before it is refused."""

MAX_BYTES = 2_000_000
MAX_DEPTH = 64
MAX_VALUES = 200_000  # with every alias expanded

TOO_DEEP = f"nesting is deeper than the limit of {MAX_DEPTH} levels. Flatten it."
TOO_MANY = (
    f"with its aliases expanded the file holds more than the limit of {MAX_VALUES:,} values. "
    "Use fewer aliases of aliases, and keep data in a file of its own."
)
