"""The text of a first sweep file."""

import os
import re
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from sweeps.configs.formats.scalars import needs_quotes
from sweeps.core.errors import SpecError
from sweeps.definition.space import Choice, Range
from sweeps.metrics import scrape
from sweeps.sweep_file.entries import to_entry
from sweeps.sweep_file.init.command import UserCommand
from sweeps.sweep_file.init.objective import suggest_objective
from sweeps.sweep_file.init.parameters import ParameterPlan, configs_in, plan_from_command, plan_from_configs

TRIALS_PER_GROUP = 8
FEWEST_TRIALS = 20
MOST_OFFERED = 8


def draft_sweep_file(
    words: Sequence[str], variants: Sequence[str], base: str | None, log: Path | None, folder: Path
) -> str:
    """For a file in `folder`. The command and the paths start in the current folder."""
    command = UserCommand(words)
    old = scrape(log) if log else None
    if paths := variants or configs_in(command):
        plan = plan_from_configs(command, paths, base)
    elif base:
        raise SpecError("--base names one of the variants; give their files with --variants")
    if not (paths and plan.space):
        plan = plan_from_command(command := UserCommand(words), old.config if old else {})

    objective = suggest_objective(old)
    lines = [
        *_comment(f"No shell runs this; each ${{...}} is filled in for the trial. {plan.advice}"),
        _line("command", str(command)),
        *([_line("env", command.env)] if command.env else []),
        *([_line("workdir", workdir)] if (workdir := os.path.relpath(Path.cwd(), folder.resolve())) != "." else []),
        *_variants(plan),
        *_space(plan),
        "",
        *_comment(objective.comment),
        _line("objective", {"metric": objective.metric, "goal": objective.goal}),
        *_budget(plan),
        "# resources: {gpus: 1, cpus: 4}  # per trial; by default one GPU where there is any",
        "# pruner: auto  # stops hopeless trials early",
    ]
    return "\n".join(lines) + "\n"


def _variants(plan: ParameterPlan) -> Iterator[str]:
    if plan.derivation:
        yield ""
        yield _line("variants", plan.variants[0] if len(plan.variants) == 1 else list(plan.variants))
        yield _line("base", plan.derivation.base, "supplies every key that is not searched")
        yield _line("derive", [], "the derived space is written out below")


def _space(plan: ParameterPlan) -> Iterator[str]:
    yield "\nspace:"
    for key, parameter in plan.space.items():
        yield "  " + _line(key, to_entry(parameter), plan.reasons.get(key, ""))
    if derivation := plan.derivation:
        if offered := derivation.offered[:MOST_OFFERED]:
            yield from _comment(f"The variants also vary these, which derive can name: {', '.join(offered)}")
        if derivation.constraints:
            yield _line("constraints", list(derivation.constraints))
        if derivation.lr_slide and isinstance(plan.space.get(derivation.roles["lr"]), Range):
            yield _line("lr_rule", derivation.lr_slide, "the variants' exponent of learning rate on batch size")


def _budget(plan: ParameterPlan) -> Iterator[str]:
    sizes = plan.space.get(plan.batch_size or "")
    groups = len(sizes.choices) if isinstance(sizes, Choice) else 1
    if groups > 1:
        yield _line("compare", [plan.batch_size], "each value gets an equal share of trials and its own answer")
    else:
        yield "# compare: [KEY]  # each value gets an equal share of trials and its own answer"
    yield _line("budget", {"trials": max(FEWEST_TRIALS, TRIALS_PER_GROUP * groups)}, "also time: 12h, gpu_hours: 50")


def _comment(text: str) -> list[str]:
    return textwrap.wrap(_printable(text), 118, initial_indent="# ", subsequent_indent="# ")


def _line(key: str, value: Any, comment: str = "") -> str:
    return f"{_inline(key)}: {_inline(value)}" + (f"  # {_printable(comment)}" if comment else "")


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _inline(value: Any) -> str:
    is_plain = isinstance(value, str) and value.isprintable() and re.fullmatch(r"[\w/.$](?!.*(: | #)).*[^\s:]", value)
    if is_plain and not needs_quotes(value):
        return str(value)
    return yaml.dump(
        [value], Dumper=_Dumper, default_flow_style=True, sort_keys=False, allow_unicode=True, width=10**9
    )[1:-2]


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = '"' if needs_quotes(text) or not text.isprintable() else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)
