"""What a first sweep varies, and how the command passes it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sweeps.configs import Derivation, Variants, derive, load_variants, recognise_roles
from sweeps.core.errors import SpecError
from sweeps.core.values import is_number
from sweeps.definition.space import Choice, Parameter, Range
from sweeps.jobs.placeholders import ALL_PARAMETERS, placeholders_in
from sweeps.sweep_file.init.command import UserCommand

LR_REACH = 10  # times, on either side of the present learning rate
ANY_LR = Range(low=1e-5, high=1e-1, log=True)


@dataclass
class ParameterPlan:
    space: dict[str, Parameter] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    batch_size: str | None = None
    variants: Sequence[str] = ()
    derivation: Derivation | None = None
    advice: str = ""  # about the command


def plan_from_configs(command: UserCommand, paths: Sequence[str], base: str | None) -> ParameterPlan:
    variants = load_variants(paths, Path.cwd())
    named = _point_at_trial_config(command, variants)
    derivation = derive(variants, base or named or variants.default_base or variants.names[0])
    plan = ParameterPlan(
        dict(derivation.space), dict(derivation.reasons), derivation.roles.get("batch_size"), paths, derivation
    )
    # An option beats the config, so one that sets a searched key must follow the search.
    slots = {slot.key: slot for slot in command.slots() if is_number(slot.value)}
    for role, option in recognise_roles({key: [slot.value] for key, slot in slots.items()}).items():
        if derivation.roles.get(role) in plan.space:
            command.put(slots[option], derivation.roles[role])
    for slot in command.slots():
        if slot.key in plan.space and not slot.text.startswith("${"):
            command.put(slot, slot.key)
    used = set(placeholders_in(command.words))
    if not used.intersection(("sweep.config", *ALL_PARAMETERS)):
        _append(command, [key for key in plan.space if key not in used], plan)
        if plan.advice:
            plan.advice += " If it reads a config file instead, pass ${sweep.config}."
    return plan


def plan_from_command(command: UserCommand, echoed: Mapping[str, Any]) -> ParameterPlan:
    """Around the learning rate and batch size of the command, else of the old log, else of the script's defaults."""
    slots = {slot.key: slot for slot in command.slots() if slot.key and is_number(slot.value)}
    found: dict[str, tuple[str, Any]] = {}
    for settings in (command.declared_defaults(), echoed, {key: slot.value for key, slot in slots.items()}):
        roles = recognise_roles({key: [value] for key, value in settings.items() if is_number(value)})
        found |= {role: (key, settings[key]) for role, key in roles.items()}
    plan = ParameterPlan()
    if "lr" in found:
        key, lr = found["lr"]
        plan.space[key] = Range(low=float(f"{lr / LR_REACH:.3g}"), high=float(f"{lr * LR_REACH:.3g}"), log=True)
        plan.reasons[key] = f"around your {lr:g}"
    if "batch_size" in found:
        plan.batch_size, size = found["batch_size"]
        plan.space[plan.batch_size] = Choice(choices=tuple(n for n in (int(size) // 2, int(size), int(size) * 2) if n))
        plan.reasons[plan.batch_size] = f"around your {size:g}"
    known = {*plan.space, *ALL_PARAMETERS}
    for name in placeholders_in(command.words):
        if name not in known and not name.startswith(("sweep.", "envvar:")):
            is_lr = "lr" in recognise_roles({name: []})
            plan.space[name], plan.reasons[name] = ANY_LR if is_lr else Choice(choices=(1, 2)), "a guess: edit it"
    if not plan.space:
        plan.space["lr"], plan.reasons["lr"] = ANY_LR, "a guess: put your trainer's own options here"
    for key in set(plan.space) & set(slots):
        command.put(slots[key], key)
    used = set(placeholders_in(command.words))
    if not used.intersection(ALL_PARAMETERS):
        _append(command, [key for key in plan.space if key not in used], plan)
    return plan


def configs_in(command: UserCommand) -> list[str]:
    """The command's own config file, if it holds something to search."""
    for path in filter(None, [command.hydra_config(), *(slot.text for slot in command.config_files())]):
        try:
            if derive(load_variants([path], Path.cwd())).space:
                return [path]
        except SpecError:
            continue
    return []


def _point_at_trial_config(command: UserCommand, variants: Variants) -> str | None:
    """Replaces the config's path and section with placeholders, and returns the variant that they named."""
    named = None
    for slot in command.config_files():
        inside = [name for name in variants.names if os.path.samefile(variants.source(name), slot.text)]
        if not inside and (parent := _found(variants, slot.text)):
            inside = [parent]
        if inside:
            command.put(slot, "sweep.config")
            named = inside[0] if len(inside) == 1 else None
            sections = [other for other in command.slots() if other.text in inside and len(inside) > 1]
            for section in [other for other in sections if "config" in other.option][:1] or sections[:1]:
                command.put(section, "sweep.variant")
                named = section.text
            return named
    return next((slot.text for slot in command.slots() if slot.text in variants.names), None)


def _found(variants: Variants, path: str) -> str | None:
    try:
        return variants.find(path)
    except SpecError:
        return None


def _append(command: UserCommand, keys: Sequence[str], plan: ParameterPlan) -> None:
    for key in keys:
        option = command.option_for(key)
        if command.uses_hydra:
            command.words.append(f"{key}=${{{key}}}")
            continue
        parameter = plan.space[key]
        if isinstance(parameter, Choice) and all(isinstance(choice, bool) for choice in parameter.choices):
            plan.space[key] = parameter.model_copy(update={"flag": option or f"--{key}"})
            command.words.append(f"${{{key}}}")
        else:
            command.words += [option or f"--{key}", f"${{{key}}}"]
        if option is None:
            plan.advice = "Check that the trainer has the options added at the end."
