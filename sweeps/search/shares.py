"""How a budget is divided: equal shares for the groups, less what is kept for repeating their winners."""

from collections.abc import Sequence

from sweeps.search.groups import Group


def repeats_that_fit(wanted: int, trials: int | None, groups: int) -> int:
    """Repeats give way when the budget would otherwise leave a group nothing to repeat."""
    if trials is None:
        return wanted
    return max(0, min(wanted, trials // max(groups, 1) - 1))


def repeats_owed(group: Group, repeats: int) -> int:
    """How many repeats the group may yet need if it searches no further."""
    if group.running:
        return repeats
    if group.winner is None:
        return 0
    return max(0, repeats - len(group.repeat_seeds.get(group.winner.number, ())))


def fits_share(group: Group, groups: Sequence[Group], left: float) -> bool:
    """Whether, after one more trial in this group, `left` still brings every other to within one trial of it."""
    return 1 + sum(max(0, group.share - other.share) for other in groups if not other.exhausted) <= left


def next_in_turn(groups: Sequence[Group]) -> list[Group]:
    """The groups that have had the fewest trials, of those with something left to try."""
    searching = [group for group in groups if not group.exhausted]
    fewest = min((group.share for group in searching), default=0)
    return [group for group in searching if group.share == fewest]
