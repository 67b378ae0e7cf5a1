"""A Hydra command that sweeps by itself, made into one run and a space."""

import re
from contextlib import suppress
from pathlib import Path

from sweeps.configs import hydra_config_of
from sweeps.configs.formats.reading import read_document
from sweeps.core.errors import SpecError
from sweeps.definition.space import Fixed, Parameter
from sweeps.jobs.placeholders import ALL_PARAMETERS, OWN
from sweeps.sweep_file.hydra_sweeper import from_override, is_sweeper_file, sweeper_parameters
from sweeps.sweep_file.init.command import UserCommand

_FOR_MULTIRUN = re.compile(r"hydra[./](mode|sweep|sweeper|launcher|run\.dir)\b.*")


def _with_its_interpolations(word: str) -> str:
    """`${...}` is Hydra's own, unless it is one of ours or the value of its namesake, as in `lr=${lr}`."""

    def escaped(found: re.Match[str]) -> str:
        is_ours = found[1] in (*OWN, *ALL_PARAMETERS) or found[1].startswith("envvar:")
        return found[0] if is_ours or word.lstrip("+") == f"{found[1]}={found[0]}" else f"${found[0]}"

    return re.sub(r"(?<!\$)\$\{([^{}]*)\}?", escaped, word)


def single_run(command: UserCommand, notes: list[str]) -> dict[str, Parameter]:
    """Removes what starts Hydra's own sweep, and returns what that would have searched."""
    script = command.script
    kept = [word for word in command.words[script + 1 :] if word not in ("-m", "--multirun")]
    is_multirun = len(kept) < len(command.words) - script - 1 or "hydra.mode=MULTIRUN" in kept
    command.words[script + 1 :] = map(_with_its_interpolations, kept)
    primary = hydra_config_of(command.words, Path.cwd())
    space: dict[str, Parameter] = {}
    for slot in reversed([slot for slot in command.slots() if slot.prefix and not slot.option.startswith("-")]):
        name = slot.option.lstrip("+")
        file = primary and primary.parent / name / f"{slot.text.removesuffix('.yaml')}.yaml"
        with suppress(SpecError, ValueError):
            if _FOR_MULTIRUN.fullmatch(name):
                command.remove(slot)
            elif is_multirun and not isinstance(parameter := from_override(slot.text), Fixed):
                space[slot.option] = parameter
                command.remove(slot)
            elif file and is_sweeper_file(data := read_document(file).data):
                is_multirun = True
                command.remove(slot)
                space = dict(reversed(list(sweeper_parameters(data["hydra"]["sweeper"])))) | space
    if primary and re.search(r"(?m)^\s+mode:\s*['\"]?MULTIRUN", primary.read_text("utf-8", "replace")):
        command.words.append("hydra.mode=RUN")
    if is_multirun:
        notes.append("Each trial is one run, so Hydra's own sweep is left out; what that varied is searched here.")
    return {key: parameter for key, parameter in reversed(space.items()) if not isinstance(parameter, Fixed)}
