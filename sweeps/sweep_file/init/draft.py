"""A first sweep file."""

import os
import re
import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from sweeps.configs.formats.scalars import needs_quotes
from sweeps.definition.space import Choice, Fixed, Range
from sweeps.jobs.placeholders import ALL_PARAMETERS, placeholders_in
from sweeps.sweep_file.entries import to_entry
from sweeps.sweep_file.init.command import UserCommand
from sweeps.sweep_file.init.objective import Suggestion, suggest_objective
from sweeps.sweep_file.init.outputs import TRIAL_DIR, private_paths, redirected
from sweeps.sweep_file.init.parameters import Varied, choose_parameters, why_batch_size_stays
from sweeps.sweep_file.init.trainer import Trainer, TrainerSetting

MOST_OFFERED = 8
_GUESS = Suggestion("val_loss", "minimize", "last", "A guess. `sweep scrape LOG` lists what can be scored.")


@dataclass
class Draft:
    varied: list[Varied]
    objective: Suggestion
    spec: dict[str, Any] = field(default_factory=dict)  # for a file in the current folder
    comments: dict[str, str] = field(default_factory=dict)  # by key, or by `space.KEY`
    needs: list[str] = field(default_factory=list)  # what only the user, or a probe, can tell

    def put(self, key: str, value: Any, comment: str = "") -> None:
        if value:
            self.spec[key], self.comments[key] = value, comment

    def text(self, folder: Path) -> str:
        lines = [line for need in self.needs for line in _comment(f"TO DO: {need}")]
        for key, value in self.spec.items():
            lines += [""] * (key in ("variants", "objective") or (key == "space" and "variants" not in self.spec))
            if key in ("command", "objective"):
                lines += [*_comment(self.comments[key]), _line(key, value)]
            elif key == "space":
                lines.append("space:")
                lines += ["  " + _line(name, one, self.comments[f"space.{name}"]) for name, one in value.items()]
                lines += _comment(self.comments[key])
            else:
                lines.append(_line(key, value, self.comments.get(key, "")))
            if key == "command" and (workdir := os.path.relpath(Path.cwd(), folder.resolve())) != ".":
                lines.append(_line("workdir", workdir))
        if "resources" not in self.spec:
            lines.append("# resources: {gpus: 1, cpus: 4}  # per trial; by default one GPU where there is any")
        return "\n".join(lines) + "\n"


def draft(trainer: Trainer, searches: bool = True) -> Draft:
    """Without `searches` it is the user's own run, but for where it writes."""
    series = [one for one in trainer.series if one.name not in trainer.rejected]
    objective = suggest_objective(series, trainer.is_cut_short) or _GUESS
    varied = choose_parameters(trainer)
    result = Draft(varied if searches else [one for one in varied if one.setting.way == "written"], objective)
    outputs = list(redirected(trainer))
    passed = [(one.setting, f"${{{one.key}}}") for one in result.varied] + outputs
    command = _command(trainer, passed)
    result.put("command", str(command), "No shell runs this; each ${...} is filled in for the trial.")
    result.put("env", command.env)

    in_config = {setting.key: path for setting, path in outputs if setting.way == "config"}
    if "${sweep.config}" in str(command) or (
        trainer.variants and searches and (trainer.is_hydra or trainer.derivation)
    ):
        assert trainer.variants
        result.put("variants", trainer.paths[0] if len(trainer.paths) == 1 else trainer.paths)
        if trainer.derivation or trainer.base != trainer.variants.default_base:
            result.put("base", trainer.base, "supplies every key that is not searched")
        result.spec["derive"], result.comments["derive"] = [], "the space is written out below"
    _space(trainer, result, in_config)

    stated = {"metric": objective.metric, "goal": objective.goal, "aggregate": objective.aggregate}
    result.put("objective", {key: value for key, value in stated.items() if value != "last"}, objective.comment)
    result.put("metrics", trainer.metrics, "W&B stays offline" * ("wandb" in trainer.metrics))
    fixed = [setting.value for setting, _ in outputs if not setting.way]
    why = "".join(f"{setting.key} and " for setting, _ in outputs if not setting.way).removesuffix(" and ")
    result.put("outputs", private_paths(trainer, fixed), f"each trial gets its own{f' ({why})' * bool(why)}")
    result.put("resources", trainer.resources, "per trial")
    result.put("pruner", "auto" * objective.is_curve, f"{'pauses' if trainer.resume else 'stops'} trials that lag")
    result.put("resume", trainer.resume, "a run was paused and continued this way")
    result.put("on_doubt", "stop", "start no further trial once the experiment looks broken")
    result.put("budget", {"trials": 10 + 10 * min(len(varied), 4)}, "also time: 12h, gpu_hours: 50")
    _needs(trainer, result, [path for path in fixed if os.path.relpath(path).startswith("..")])
    return result


def _command(trainer: Trainer, passed: list[tuple[TrainerSetting, str]]) -> UserCommand:
    command = trainer.command.copy()
    has_all = not set(placeholders_in(command.words)).isdisjoint(ALL_PARAMETERS)
    for setting, text in passed:
        if setting.slot:
            command.put(setting.slot, text)
        elif setting.way == "env":
            command.env[setting.key] = text
    used = set(placeholders_in(command.words))
    added = [
        [*setting.words[:-1], setting.words[-1] + text]
        for setting, text in passed
        if setting.words and (text.startswith(TRIAL_DIR) or not (has_all or text[2:-1] in used))
    ]
    if any(
        setting.way == "config" or (trainer.derivation and text[2:-1] in trainer.config) for setting, text in passed
    ):
        trainer.point_at_config(command)
    for words in filter(None, [*added, trainer.added, [f"hydra.run.dir={TRIAL_DIR}"] * trainer.is_hydra]):
        command.add(words)
    return command


def _space(trainer: Trainer, result: Draft, fixed: dict[str, str]) -> None:
    space = {}
    entries = [(one.key, one.parameter, one.reason, one.setting.way == "config") for one in result.varied]
    entries += [(key, Fixed(value=path), "each trial writes in its own folder", True) for key, path in fixed.items()]
    for key, parameter, reason, is_in_config in entries:
        space[key] = to_entry(parameter.model_copy(update={"new": is_in_config and key not in trainer.config}))
        result.comments[f"space.{key}"] = reason
    derivation = trainer.derivation if result.varied else None
    offered = ", ".join(derivation.offered[:MOST_OFFERED]) if derivation else ""
    notes = [
        why_batch_size_stays(trainer, result.varied),
        offered and f"The variants also vary these, which derive can name: {offered}",
    ]
    result.put("space", space, " ".join(filter(None, notes)))
    if derivation and set(derivation.space) <= set(space):
        result.put("constraints", list(derivation.constraints))
        if isinstance(derivation.space.get(derivation.roles.get("lr", "")), Range):
            result.put("lr_rule", derivation.lr_slide, "the variants' exponent of learning rate on batch size")
    searched = [one for one in result.varied if isinstance(one.parameter, Choice | Range)]
    present = {one.key: one.setting.value for one in searched}
    present |= {
        one.key: False for one in searched if one.setting.value is None and to_entry(one.parameter) == [False, True]
    }
    if not any(value is None or "${" in str(value) for value in present.values()):
        result.put("baseline", present, "your present setting runs first, and the winner is compared with it")


def _needs(trainer: Trainer, result: Draft, shared: list[str]) -> None:
    probe = "" if trainer.may_guess else " `sweep init --probe` can find that out."
    has_all = not set(placeholders_in(trainer.command.words)).isdisjoint(ALL_PARAMETERS)
    if lost := [one.key for one in result.varied if not (one.setting.way or has_all)]:
        script = trainer.command.words[trainer.command.script]
        why = f' {script} drops its arguments: pass "$@" on to the trainer.' * trainer.source.drops_arguments
        why = why or " If it reads a config file, pass ${sweep.config} instead." * bool(trainer.derivation)
        result.needs.append(
            f"nothing shows how the trainer takes {', '.join(lost)}. Add its option to the command, with "
            f"${{{lost[0]}}} as the value.{why or probe}"
        )
    elif "baseline" not in result.spec and result.varied and not trainer.swept:
        result.needs.append(f"add your present values as baseline: {{{result.varied[0].key}: ...}}.{probe}")
    if result.objective is _GUESS:
        log = "" if trainer.has_log or trainer.may_guess else " Pass --log OLD_LOG, or --probe."
        result.needs.append(f"no metric has been seen, so name yours in objective.{log}")
    if shared:
        result.needs.append(f"every trial would write {', '.join(shared)}; point the trainer at {TRIAL_DIR} instead.")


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
        style = '"' if needs_quotes(text) or not text.isprintable() or "${" in text else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)
