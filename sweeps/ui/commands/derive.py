"""`sweep derive`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from sweeps.core import strict_json
from sweeps.ui.options import AsJson

if TYPE_CHECKING:
    from sweeps.configs import Derivation

LISTED = 8  # values or keys in one cell


def derive(
    paths: Annotated[list[str], typer.Argument(metavar="PATH...", help="Config files, folders or globs.")],
    base: Annotated[
        str | None, typer.Option("--base", metavar="VARIANT", help="The variant that supplies unsearched keys.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show the space derived from config variants, and why."""
    from sweeps.configs import derive_paths

    derivation = derive_paths(*paths, base=base)
    if as_json:
        print(strict_json.dumps(derivation.to_json(), indent=2))
    else:
        _explain(derivation)


def _explain(found: "Derivation") -> None:
    from sweeps.ui import terminal

    out = terminal.console()
    for note in found.notes:
        terminal.warn(note)
    out.print(f"{len(found.variants)} variant{'s' * (len(found.variants) != 1)}: {_listed(found.variants, 20)}")
    out.print(f"Base: {found.base or 'none, since they have no common parent. Name one with `base`.'}")
    out.print(f"Learning-rate rule: {_rule(found)}\n")
    role_of = {key: role for role, key in found.roles.items()}
    rows = [
        (key, role_of.get(key, ""), _domain(domain), found.reasons[key])
        for key, domain in found.to_json()["space"].items()
    ]
    if rows:
        out.print(terminal.table(("Searched", "Role", "Values", "Why"), rows))
    else:
        out.print("Nothing is searched by default: no key looks like a learning rate, batch size, warmup or AMP.")
    if found.offered:
        out.print()
        offers = [(key, _listed(found.varying[key])) for key in found.offered]
        out.print(terminal.table(("Searched if `derive` names it", "Values"), offers))
    by_reason: dict[str, list[str]] = {}
    for name, reason in found.ignored.items():
        if name not in found.offered:
            by_reason.setdefault(reason, []).append(name)
    if by_reason:
        out.print()
        out.print(terminal.table(("Left out", "Why"), [(_listed(names), why) for why, names in by_reason.items()]))


def _rule(found: "Derivation") -> str:
    rule = found.lr_rule
    if rule is None:
        return "none, since the variants do not tie the learning rate to the batch size."
    name = {0.5: " (square root)", 1.0: " (linear)"}.get(rule.exponent, "")
    return (
        f"{found.roles['lr']} = {rule.base_lr:g} * ({found.roles['batch_size']} / {rule.base_batch_size:g})"
        f" ** {rule.exponent:g}{name}. The searched window moves with it."
    )


def _domain(written: Any) -> str:
    if isinstance(written, list) or "choices" in written:
        return _listed(written if isinstance(written, list) else written["choices"], 20)
    if "expr" in written:
        return f"= {written['expr']}"
    return f"{written['low']:g} to {written['high']:g}{', log' * written.get('log', False)}"


def _listed(values: list[Any], most: int = LISTED) -> str:
    from sweeps.ui.terminal import show

    shown = ", ".join("null" if value is None else show(value) for value in values[:most])
    return shown + (f" and {len(values) - most} more" if len(values) > most else "")
