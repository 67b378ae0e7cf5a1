"""What a first sweep varies."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from sweeps.configs import recognise_roles
from sweeps.configs.deriving import kinds
from sweeps.configs.deriving.domains import domain
from sweeps.configs.roles import is_plain_name, role_by_name
from sweeps.configs.words import words
from sweeps.core.errors import SpecError
from sweeps.core.values import is_number
from sweeps.definition.space import Choice, Parameter, Range
from sweeps.jobs.placeholders import ALL_PARAMETERS, placeholders_in
from sweeps.sweep_file.init.trainer import Trainer, TrainerSetting, is_own

LR_REACH = 10  # times, on either side of the present learning rate
ANY_LR = Range(low=1e-5, high=1e-1, log=True)
_MOST_OTHERS = 3


@dataclass(frozen=True)
class Varied:
    key: str
    parameter: Parameter
    reason: str
    setting: TrainerSetting  # its present value, and how it reaches the trainer


def choose_parameters(trainer: Trainer) -> list[Varied]:
    """What the user asked for; else the learning rate and the batch size; else other numbers."""
    settings = list(map(trainer.with_present, trainer.settings()))
    varied = _of_hydra(trainer, settings) or _derived(trainer, settings) or _usual(trainer, settings)
    asked = [name for name in placeholders_in(trainer.command.words) if not is_own(name) and name not in ALL_PARAMETERS]
    for name in dict.fromkeys(name for name in asked if name not in {one.key for one in varied}):
        role = role_by_name(name)
        known = next((one for one in varied if role and role_by_name(one.key) == role), None)
        varied = [one for one in varied if one is not known]
        written = TrainerSetting(name, known and known.setting.value, "written")
        guess = ANY_LR if role == "lr" else Choice(choices=(1, 2))
        varied.append(
            Varied(name, *((known.parameter, known.reason) if known else (guess, "a guess: edit it")), written)
        )
    if any(one.setting.way for one in varied):
        return [one for one in varied if one.setting.way or role_by_name(one.key) == "lr"]
    return varied or _others(settings) or [Varied("lr", ANY_LR, "a guess: edit it", TrainerSetting("lr", None, ""))]


def _of_hydra(trainer: Trainer, settings: Sequence[TrainerSetting]) -> list[Varied]:
    varied = []
    for written, parameter in trainer.swept.items():
        key = written.lstrip("+")
        setting = next((one for one in settings if one.key == key and one.way), None)
        setting = setting or TrainerSetting(key, None, "words", words=(f"{written}=",))
        varied.append(Varied(key, parameter, "as in your Hydra sweep", setting))
    return varied


def _derived(trainer: Trainer, settings: Sequence[TrainerSetting]) -> list[Varied]:
    derivation, varied = trainer.derivation, []
    for key, parameter in derivation.space.items() if derivation else ():
        assert derivation
        role = next((role for role, holder in derivation.roles.items() if holder == key), None)
        if role in trainer.rejected or (role == "batch_size" and counts_steps(settings)):
            continue
        # An option beats the config, so one with the same role must follow the search.
        given = _with_role([one for one in settings if one.way == "slot"], role) if role else None
        ways = [given] if given and is_plain_name(given.key) else []
        ways += [one for one in settings if one.key == key and one.way]
        if not ways and any(one.way == "config" for one in settings):
            ways.append(TrainerSetting(key, next((one.value for one in settings if one.key == key), None), "config"))
        if not ways and role and (option := _with_role(settings, role)) and option.way:
            ways.append(replace(option, value=trainer.config.get(key, option.value)))
        if not ways and (switch := trainer.options.get(key)) and isinstance(parameter, Choice):
            parameter = parameter.model_copy(update={"flag": switch.names[0]})
            ways.append(TrainerSetting(key, trainer.config.get(key), "words", words=("",)))
        setting = ways[0] if ways else TrainerSetting(key, trainer.config.get(key), "")
        varied.append(Varied(key, parameter, derivation.reasons[key], setting))
    return varied


def _usual(trainer: Trainer, settings: Sequence[TrainerSetting]) -> list[Varied]:
    varied = []
    if lr := _with_role(settings, "lr"):
        if lr.value is None:
            varied.append(Varied(lr.key, ANY_LR, "a guess, since your present value is not known", lr))
        else:
            low, high = (float(f"{lr.value * factor:.3g}") for factor in (1 / LR_REACH, LR_REACH))
            varied.append(Varied(lr.key, Range(low=low, high=high, log=True), f"around your {lr.value:g}", lr))
    size = _with_role(settings, "batch_size")
    if size and size.value and "batch_size" not in trainer.rejected and not (lr and counts_steps(settings)):
        sizes = Choice(choices=tuple(n for n in (int(size.value) // 2, int(size.value), int(size.value) * 2) if n))
        varied.append(Varied(size.key, sizes, f"around your {size.value:g}", size))
    return varied


def _with_role(settings: Sequence[TrainerSetting], role: str) -> TrainerSetting | None:
    """Of those that can be changed, a plain name with a known value; then the surest way; then the best name."""

    def has_role(one: TrainerSetting) -> bool:
        return role in recognise_roles({one.key: [] if one.value is None else [one.value]})

    fitting = list(filter(has_role, settings))
    ranks = [(not one.way, one.is_guess, one.value is None, not is_plain_name(one.key), one.way) for one in fitting]
    first = min(ranks, key=lambda rank: rank[:-1], default=None)
    equals = [one for one, rank in zip(fitting, ranks, strict=True) if rank == first]
    best = recognise_roles({one.key: [] for one in equals}).get(role)  # type: ignore[call-overload]
    return next((one for one in equals if one.key == best), None)


def why_batch_size_stays(trainer: Trainer, varied: Sequence[Varied]) -> str:
    """Or the user would add it, and a larger batch would win unfairly."""
    settings = list(map(trainer.with_present, trainer.settings()))
    size = _with_role(settings, "batch_size")
    if not (varied and size and counts_steps(settings)) or any(role_by_name(one.key) == "batch_size" for one in varied):
        return ""
    return f"{size.key} is not searched: at the same number of steps, a larger batch would win by seeing more data."


def counts_steps(settings: Sequence[TrainerSetting]) -> bool:
    """Whether a run is so many steps long. A larger batch would then win by seeing more data."""
    present = {one.key: one for one in reversed(settings)}.values()
    lengths = [one for one in present if is_number(one.value) and one.value > 0 and kinds.is_run_length(one.key)]
    in_steps = [one for one in lengths if not any("epoch" in word or "time" in word for word in words(one.key))]
    return bool(in_steps) and (len(in_steps) == len(lengths) or any(one.way == "slot" for one in in_steps))


def _others(settings: Sequence[TrainerSetting]) -> list[Varied]:
    """For a trainer with no learning rate, such as a forest."""
    varied: dict[str, Varied] = {}
    for one in settings:
        is_fit = one.way and not one.is_guess and is_number(one.value) and one.key not in varied
        is_fit = is_fit and not {"state", "jobs", "folds", "fold", "cv", "splits"} & set(words(one.key))
        if is_fit and not (kinds.never_searched(one.key, [one.value]) or kinds.not_a_training_choice(one.key)):
            with suppress(SpecError):
                varied[one.key] = Varied(
                    one.key, domain(one.key, None, [one.value], {})[0], f"around your {one.value:g}", one
                )
    return list(varied.values())[:_MOST_OTHERS]
