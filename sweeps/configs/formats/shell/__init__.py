"""Shell and sbatch scripts: the settings are the flags of the command that trains."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sweeps.configs.formats.flags import Flag, Flags, FlagsDocument, flags_in, settings_of, spelling
from sweeps.configs.formats.shell.syntax import ShellSyntaxError
from sweeps.configs.formats.shell.tracing import Call, Tracer
from sweeps.configs.formats.text import SourceText, Span, line_at
from sweeps.configs.formats.tree import Node, Place
from sweeps.configs.roles import role_by_name
from sweeps.core.errors import SpecError

_LAUNCHERS = re.compile(r"torch\.distributed|accelerate|deepspeed|torch_xla|paddle\.distributed")
_OWN_FOLDER = re.compile(
    r"((?:dirname|realpath|readlink)[^\n)`]{0,30}?\$\{?|\$\{(?=(?:0|BASH_SOURCE(?:\[0\])?)%))(?:0|BASH_SOURCE(?:\[0\])?)"
)
_HEADER = re.compile(r"(?:[ \t]*(?:#.*)?\n)*")  # sbatch reads its options only before the first command
_PLAIN = re.compile(r"[\w.+=:,/@%-]+", re.ASCII)


class _Run(NamedTuple):
    program: str
    flags: Flags
    call: Call


@dataclass(frozen=True)
class ShellDocument(FlagsDocument):
    trainings: list[_Run]  # every start of the trainer

    @classmethod
    def read(cls, source: SourceText) -> "ShellDocument":
        text = source.text()
        try:
            tracer = Tracer(source)
        except ShellSyntaxError as error:
            at, cause = error.args
            raise SpecError(f"{source.path}, line {line_at(text, at)}: not valid shell: {cause}.") from None
        runs = list(map(_run, tracer.calls))
        best = max(runs, key=lambda run: _rank(run.flags), default=None)
        flags = best.flags if best else {}
        trainings = [
            run for run in runs if best and run.program == best.program and _rank(run.flags)[0] == _rank(flags)[0]
        ]
        variables: Flags = {name: Flag([], items) for name, items in tracer.variables.values.items() if any(items)}
        if _rank(variables)[0] and not _rank(flags)[0]:  # `export LR=0.1`, for a trainer that reads its environment
            flags, trainings = variables, []
        flags = trainings[0].flags if trainings else flags
        return cls(source.path, "shell", text, settings_of(flags, text), source, (), (), flags, {}, trainings)

    @property
    def runs(self) -> list[Node]:
        return [settings_of(run.flags, self.text) for run in self.trainings] if len(self.trainings) > 1 else []

    def selected(self, section: Place, name: str | None) -> tuple[SourceText, Place]:
        """Loops keep one round, and the trainer's other starts go."""
        if len(self.trainings) < 2:
            return self.source, ()
        call = self.trainings[int(section[0]) if section else 0].call
        edits = {run.call.site: ":" for run in self.trainings if run.call.site != call.site} | dict(call.rounds)
        source = self.source
        for span, new in sorted(edits.items(), reverse=True):
            source = source.replaced(span, new)
        return source, ()

    def portable(self) -> dict[Path, str]:
        text, found = _OWN_FOLDER.subn(r"\1sweep_original_script", self.text)
        if found and (header := _HEADER.match(text)):
            text = f"{header[0]}sweep_original_script={shlex.quote(str(self.path))}\n{text[header.end() :]}"
        if any(run.call.background for run in self.trainings):  # the trial ends when the script does
            text += "\nwait\n"
        return {self.path: text}

    def _written(self, span: Span, words: list[str], flag: Flag) -> Iterator[SourceText]:
        """Whether the place is inside quotes shows when the script is read back."""
        if all(map(_PLAIN.fullmatch, words)):
            yield self.source.replaced(span, " ".join(words))
        # A variable may reach more than this flag, so text that the shell could act on goes only beside the flag.
        elif flag.head and any(
            re.fullmatch(r"[\s\\'\"]*", self.text[end : span[0]]) and end <= span[0]
            for _, end in flag.head[-1].sites[:1]
        ):
            for quote in ("", '"', "'"):
                yield self.source.replaced(span, quote + shlex.join(words) + quote)

    def _inserted(self, at: int, words: list[str], like: Flag) -> Iterator[SourceText]:
        if like.head:
            for place in (at + 1, at) if self.text[at : at + 1] in ("'", '"') else (at,):
                yield self.source.replaced((place, place), " " + shlex.join(words))


def _run(call: Call) -> _Run:
    """What stands before the script or the module is the launcher's."""
    texts = list(map(spelling, call.words))
    for at, text in enumerate(texts):
        before = texts[at - 1] if at else ""
        is_script = text.endswith(".py") and "=" not in text and not re.search(r"^-.*(conf|cfg)", before)
        if is_script or (before in ("-m", "--module") and not _LAUNCHERS.match(text)):
            return _Run(text, flags_in(call.words[at + 1 :]), call)
    return _Run(texts[0], flags_in(call.words[1:]), call)


def _rank(flags: Flags) -> tuple[int, int]:
    """A script may prepare data and evaluate too. Only training has a learning rate."""
    roles = {role_by_name(str(key)) for key in flags}
    return 2 if "lr" in roles else int("batch_size" in roles), len(flags)
