"""What is known of the user's trainer. `init` reads it from files, and the probe adds what it sees."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sweeps.configs import Derivation, Variants, derive, hydra_config_of, load_variants, recognise_roles
from sweeps.configs.formats.choice import family_of
from sweeps.configs.formats.scalars import unquoted_value
from sweeps.core.errors import SpecError
from sweeps.definition.space import Parameter
from sweeps.jobs.placeholders import OWN
from sweeps.metrics import Series, scrape
from sweeps.sweep_file.init.command import Slot, UserCommand, key_of
from sweeps.sweep_file.init.hydra import single_run
from sweeps.sweep_file.init.launchers import hide_secrets, share_gpus
from sweeps.sweep_file.init.options import Option, declared_options
from sweeps.sweep_file.init.source import Source


@dataclass(frozen=True)
class TrainerSetting:
    """A value of the trainer's, and one way to change it."""

    key: str
    value: Any  # the present one; None if it is not known
    way: str  # "slot", "env", "config", "words"; or "" if none is known
    slot: Slot | None = None
    words: tuple[str, ...] = ()  # to add to the command; the value is joined to the last
    is_guess: bool = False  # only a run can tell whether the trainer takes it so

    @property
    def identity(self) -> tuple[str, str, tuple[str, ...]]:
        return self.key, self.way, self.words

    def __str__(self) -> str:
        return " ".join(self.words).strip(" =") or (self.slot and self.slot.option) or self.key


class Trainer:
    def __init__(self, words: Sequence[str], variants: Sequence[str], base: str | None, log: Path | None) -> None:
        """The command and the paths start in the current folder."""
        try:
            self.command = command = UserCommand.parse(words)
        except SpecError as error:
            raise SpecError(f"the command: {error}") from None
        self.source = Source(command.words[command.script])
        self.options = declared_options(self.source.trees)
        self.notes: list[str] = []  # what was changed in the command, and why
        self.resources = share_gpus(command, self.source, self.notes)
        if self.source.drops_arguments and not self.source.positional_names() and command.words[command.script + 1 :]:
            self.notes.append(f"{command.words[command.script]} ignores its arguments, so they are left out.")
            del command.words[command.script + 1 :]
        self.secrets = hide_secrets(command)
        own_words = any(re.match(r"--config-name|\+*hydra[./]", word) for word in command.words)
        self.is_hydra = own_words or (not self.source.is_shell and bool(re.search(r"hydra\.main\b", self.source.main)))
        self.is_hydra |= self.source.is_shell and not self.source.drops_arguments and "hydra.main" in self.source.main
        self.swept: dict[str, Parameter] = single_run(command, self.notes) if self.is_hydra else {}

        self.paths: list[str] = list(variants)
        self.variants: Variants | None = None
        self.base: str | None = None
        self.derivation: Derivation | None = None  # only where the user named variants
        self.config: dict[str, Any] = {}  # the base's values
        self._config_words: dict[int, str] = {}  # placeholders for the command's own config file and section
        self._read_configs(base)

        old = scrape(log) if log else None
        self.logged: dict[str, Any] = old.config if old else {}
        self.series: list[Series] = old.series if old else []
        self.has_log = old is not None

        # The probe's findings.
        self.may_guess = False
        self.is_cut_short = False  # `series` are of the start of a run
        self.rejected: set[Any] = set()  # identities of settings, roles and names of series
        self.present: dict[str, Any] = {}  # values that are not what the files say
        self.written: list[str] = []
        self.redirect = "auto"  # or "inside", "itself" or "never": how an output option names the trial's folder
        self.added: list[str] = []  # words that make it report a curve
        self.metrics: dict[str, Any] = {"wandb": True} if "wandb.log(" in self.source.main and not self.series else {}
        self.metrics |= {"files": files[-1:]} if (files := self.source.redirections()) else {}
        self.resume: Any = None

    def settings(self) -> list[TrainerSetting]:
        """The surest way first: an option beats a config, which beats a default."""
        found = [*self._in_command(), *self._in_config(), *self._in_options(), *self._in_log()]
        return [setting for setting in found if setting.identity not in self.rejected]

    def point_at_config(self, command: UserCommand) -> None:
        """Before any word is added."""
        for index, word in self._config_words.items():
            command.words[index] = word

    def _in_command(self) -> Iterator[TrainerSetting]:
        command, aliases = self.command, {name: key for key, one in self.options.items() for name in one.names}
        positional = self.source.positional_names()
        for slot in reversed(list(command.slots())):  # the last of two wins
            number = slot.index - command.script
            key = aliases.get(slot.option, slot.key) or positional.get(number, "")
            if (
                key
                and slot.index not in self._config_words
                and (number in positional or not self.source.drops_arguments)
            ):
                yield TrainerSetting(slot.option.lstrip("+") if self.is_hydra else key, slot.value, "slot", slot)
        for name, text in command.env.items():
            yield TrainerSetting(name, unquoted_value(text, strict=True), "env")

    def _in_config(self) -> Iterator[TrainerSetting]:
        takes_file = self._config_words or "${sweep.config}" in " ".join(self.command.words)
        for key, value in self.config.items():
            if self.is_hydra:
                yield TrainerSetting(key, value, "words", words=(f"{key}=",))
            elif takes_file:
                yield TrainerSetting(key, value, "config")

    def _in_options(self) -> Iterator[TrainerSetting]:
        for key, option in self.options.items():
            is_ignored = (key, "config", ()) in self.rejected
            value = option.default if is_ignored else self.config.get(key, option.default)
            value = self.logged.get(key) if value is None else value
            if not option.names[0].startswith("-"):
                yield TrainerSetting(key, value, "env")
            elif self.source.drops_arguments:
                if self._config_words and option.takes_value:  # the trial's copy of the script gains the option
                    yield TrainerSetting(option.names[0].lstrip("-"), value, "config")
            elif option.takes_value:
                yield TrainerSetting(key, value, "words", words=self.spelt(option))

    def spelt(self, option: Option) -> tuple[str, ...]:
        name = option.names[0]
        return (f"{name}=",) if option.joined or (self.command.joins_values and name[:2] == "--") else (name, "")

    def _in_log(self) -> Iterator[TrainerSetting]:
        """A logged name is an option's if the log calls the command's own options by their names."""
        given = [slot for slot in self.command.slots() if slot.option]
        is_alike = bool(given) and all(self.logged.get(slot.key) == slot.value for slot in given)
        has_options = any(option.names[0].startswith("-") for option in self.options.values())
        for key, value in (self.logged | self.config).items():
            if not re.fullmatch(r"[A-Za-z_][\w.-]*", key):
                continue
            start = re.match(r"-*", given[0].option)[0] if given else "--"  # type: ignore[index]
            name = start + (key.replace("_", "-") if any("-" in slot.option[2:] for slot in given) else key)
            likeliest = (f"{name}=",) if given and given[0].prefix else (name, "")
            if not (has_options or self.source.drops_arguments):
                if is_alike and key in self.logged:
                    yield TrainerSetting(key, value, "words", words=likeliest)
                others = [(f"--{key}=",), (f"--{key}", ""), (f"--{key.replace('_', '-')}", ""), (f"{key}=",)]
                for words in dict.fromkeys([likeliest, *others]) if self.may_guess else ():
                    yield TrainerSetting(key, value, "words", words=words, is_guess=True)
            yield TrainerSetting(key, value, "")

    def _read_configs(self, base: str | None) -> None:
        if self.paths:
            self._use(load_variants(self.paths, Path.cwd(), self.command.words), base)
            assert self.variants
            self.derivation = derive(self.variants, self.base)
            return
        if base:
            raise SpecError("--base names one of the variants; give their files with --variants")
        found: list[tuple[bool, bool, int, str, Variants, Option | None]] = []
        for path, option in self._own_configs():
            with suppress(SpecError):
                variants = load_variants([path], Path.cwd(), self.command.words)
                if self.is_hydra and os.path.isdir(path) and not self._selects(variants):
                    continue
                roles = recognise_roles({k: [v] for name in variants.names for k, v in variants.settings(name).items()})
                if roles or self.is_hydra or (family_of(Path(path)) != "text" and self._is_config(path)):
                    found.append(("lr" not in roles, not roles, len(found), path, variants, option))
        if found:
            *_, path, variants, option = min(found)
            if option:
                *words, last = self.spelt(option)
                self.command.add([*words, last + path])
            self.paths = [path]
            self._use(variants, None)

    def _selects(self, variants: Variants) -> bool:
        """Whether the command names one of these, as with `experiment=wide`."""
        named = (os.path.basename(slot.text).removesuffix(".yaml") for slot in self.command.slots())
        return variants.default_base is not None and variants.source(variants.default_base).stem in named

    def _is_config(self, path: str) -> bool:
        """One without a learning rate must be called a config, since it may be data."""
        named = (slot.option for slot in self.command.slots() if slot.text == path)
        return self.command.words[self.command.script] == path or bool(re.search(r"conf|cfg", f"{path}{[*named]}"))

    def _own_configs(self) -> Iterator[tuple[str, Option | None]]:
        """Each with the option to add, if the command does not name it."""
        if self.is_hydra:
            if primary := hydra_config_of(self.command.words, Path.cwd()):
                folder = os.path.relpath(primary.parent)
                has_groups = folder != "." and any(path.is_dir() for path in primary.parent.iterdir())
                yield from ((path, None) for path in [folder] * has_groups + [os.path.relpath(primary)])
            return
        slots = list(self.command.slots())
        yield from ((slot.text, None) for slot in slots if _is_config_file(slot.text))
        if self.source.is_shell:
            yield self.command.words[self.command.script], None
        for option in () if self.source.is_shell else self.options.values():
            is_given = any(slot.option in option.names for slot in slots)
            if not is_given and option.names[0][0] == "-" and _is_config_file(str(option.default)):
                yield option.default, option

    def _use(self, variants: Variants, base: str | None) -> None:
        named = None if self.is_hydra else self._named_in_command(variants)
        self.variants = variants
        self.base = variants.find(base) if base else named or variants.default_base or variants.names[0]
        self.config = variants.settings(self.base)

    def _named_in_command(self, variants: Variants) -> str | None:
        """The variant whose file, and perhaps section, the command names."""
        command = self.command
        if self.source.is_shell and command.script == 0 and _variants_in(variants, command.words[0]):
            command.words.insert(0, "bash")  # a trial's copy is not executable
        slots = list(command.slots())
        script = Slot(command.script, "", "", command.words[command.script])
        for slot in [*slots, *[script] * self.source.is_shell]:
            if inside := _is_config_file(slot.text) and _variants_in(variants, slot.text):
                self._config_words[slot.index] = f"{slot.prefix}${{sweep.config}}"
                sections = [other for other in slots if other.text in inside and len(inside) > 1]
                for section in sorted(sections, key=lambda other: "config" not in key_of(other.option))[:1]:
                    self._config_words[section.index] = f"{section.prefix}${{sweep.variant}}"
                    return section.text
                return inside[0] if len(inside) == 1 else None
        return next((slot.text for slot in slots if slot.text in variants.names), None)

    def with_present(self, setting: TrainerSetting) -> TrainerSetting:
        return replace(setting, value=self.present.get(setting.key, setting.value))


def is_own(placeholder: str) -> bool:
    return placeholder in OWN or placeholder.startswith("envvar:")


def _is_config_file(path: str) -> bool:
    return os.path.isfile(path) and family_of(Path(path)) is not None


def _variants_in(variants: Variants, path: str) -> list[str]:
    inside = [name for name in variants.names if os.path.samefile(variants.source(name), path)]
    with suppress(SpecError):
        return inside or [variants.find(path)]
    return []
