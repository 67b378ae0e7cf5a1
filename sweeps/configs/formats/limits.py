"""How much of a file is read before it is refused."""

from sweeps.core.errors import SpecError

MAX_CHAIN = 32
MAX_BYTES = 2_000_000
MAX_DEPTH = 64
MAX_VALUES = 200_000  # with every alias expanded
MAX_CHARACTERS = 10_000_000  # likewise

TOO_DEEP = f"nesting is deeper than the limit of {MAX_DEPTH} levels. Flatten it."
TOO_MANY = (
    f"with its aliases expanded the file holds more than the limit of {MAX_VALUES:,} values or "
    f"{MAX_CHARACTERS:,} characters. Use fewer aliases of aliases, and keep data in a file of its own."
)


class TooLarge(SpecError):
    """In a folder of configs, such a file is taken for data."""


def refuse_cycle(chain: list[str], name: str) -> None:
    if name in chain:
        cycle = " -> ".join([*chain[chain.index(name) :], name])
        raise SpecError(f"the parents form a cycle: {cycle}. Remove one of these links.")
    if len(chain) >= MAX_CHAIN:
        raise SpecError(f"{chain[0]}: its chain of parents is longer than the limit of {MAX_CHAIN}. Shorten it.")
