"""One source of text: sends each line to whatever reads its kind."""

import re
from collections import deque
from itertools import takewhile

from sweeps.metrics.health import sign_in
from sweeps.metrics.lines import BAD_BYTE, MAX_LINE_LENGTH, LineSplitter
from sweeps.metrics.log_parser.asides import Asides
from sweeps.metrics.log_parser.blocks import Box, BrokenTensor, SpreadDict, ends_in_a_tensor, opens_a_dict
from sweeps.metrics.log_parser.drawings import Drawings
from sweeps.metrics.log_parser.preamble import Preamble
from sweeps.metrics.log_parser.prose import before_prose, without_prose
from sweeps.metrics.log_parser.sentences import LIST
from sweeps.metrics.log_parser.skeleton import ANY, NUMBER, OPAQUE, mask_ids, pattern, restore
from sweeps.metrics.log_parser.tables import Header, columns_for, with_spaced_commas
from sweeps.metrics.log_parser.templates import WRAPPED, Template, analyse
from sweeps.metrics.log_parser.tracker import Tracker
from sweeps.metrics.parse_state import ParseState
from sweeps.metrics.patterns import PatternReader
from sweeps.metrics.vocabulary import HELD_OUT

_MAX_TEMPLATES = 10_000
_MAX_TEMPLATE_CHARACTERS = 4_000_000
_KINDS_BEFORE_CUTTING_PROSE = 200
_KEPT_HEADERS = 4
_USES_BEFORE_COMPILING = 200
_SHORTEST_RUN, _LONGEST_RUN = 8, 256
_RUNS_ON = re.compile(r"\.\d+?%?(?=\[?(?:20\d\d[-/]\d\d[-/]\d\d[ T,]|\d\d[-/]\d\d )?\d\d:\d\d:\d\d(?!:))")
_LONE_VALUE = re.compile(rf"\s*(?:{ANY}%?|\[ *{LIST.pattern})\s*|{WRAPPED} *{ANY} .*")


def _split(line: str) -> tuple[tuple[str | None, ...], list[str]]:
    parts = NUMBER.split(line)
    numbers = parts[1::3]
    del parts[1::3]
    return tuple(parts), numbers


class Log:
    def __init__(self, state: ParseState, source: str = "") -> None:
        self._state = state
        self._encoding = state.encoding
        self._streams: dict[int, LineSplitter] = {}
        self._templates: dict[tuple[str | None, ...], Template] = {}
        self._template_characters = 0
        self._has_ids = False  # the last line that was looked up had one
        self._has_prose = False  # likewise
        self._prose_kinds = 0  # of line, learnt although they were mostly text
        self._asides = Asides()
        self._previous = analyse(("",))
        self._tracker = Tracker(state, source)
        self._drawings = Drawings(self._tracker, state.health)
        self._preamble = Preamble(state, self._tracker)
        self._patterns = PatternReader(state, source) if state.patterns else None
        self._headers: deque[Header] = deque(maxlen=_KEPT_HEADERS)
        self._blocks: dict[int, SpreadDict | Box | BrokenTensor] = {}  # by stream
        self._labels: dict[int, str] = {}  # likewise: a label whose number may be the next line

    def feed(self, data: bytes, stream: int = 1) -> None:
        if stream not in self._streams:
            self._streams[stream] = LineSplitter(self._state.warn, self._encoding)
        self._read_lines(self._streams[stream].feed(data), stream, self._patterns)

    def close(self) -> None:
        for stream, splitter in self._streams.items():
            self._read_lines(splitter.close(), stream, self._patterns)
            self._end_block(stream)
        self._drawings.close()
        self._preamble.close(has_failed=self._state.health.outcome != "ok")
        self._tracker.close()

    def _read_lines(self, lines: list[str], stream: int, patterns: PatternReader | None = None) -> None:
        """Logs repeat themselves, so each line is first tried against what followed the last one before."""
        tracker, preamble, blocks, held = self._tracker, self._preamble, self._blocks, self._drawings.held
        asides, index = self._asides, 0
        while index < len(lines):
            line = lines[index]
            index += 1
            try:
                previous = self._previous
                template = previous.successor
                if template and template.match and (found := template.match(line)):
                    numbers = [*found.groups(), *template.constants]
                else:
                    template, numbers = self._look_up(line)
                self._previous = template
                if template is previous and self._is_in_prose(template) and not patterns:
                    while index < len(lines) and without_prose(lines[index]) == OPAQUE:
                        index += 1  # more text changes nothing
                elif not (template.is_plain and preamble.is_over) or blocks or held or asides.kind:
                    self._read_line(template, numbers, line, stream)
                else:
                    if previous.awaits_value:
                        self._labels.clear()
                    tracker.record(template, numbers, line)
                    if template is previous and template.successor is template and not patterns:
                        index += self._read_run(template, lines[index : index + _LONGEST_RUN])
            except (ArithmeticError, LookupError, ValueError, RecursionError) as error:
                # One odd line must not cost a trial its other lines.
                self._state.warn(f"could not read a line ({error!r}): {line[:100]}")
            if patterns:
                patterns.read(line.rstrip("\r\x0b"), tracker.epoch, tracker.step)

    def _is_in_prose(self, template: Template) -> bool:
        is_waiting = self._blocks or self._drawings.held or self._asides.kind
        return self._has_prose and template.body == OPAQUE and not is_waiting

    def _read_run(self, template: Template, lines: list[str]) -> int:
        """Reads the lines of this template that follow, all at once. Returns how many there were."""
        assert template.match
        rows = [found.groups() for found in takewhile(bool, map(template.match, lines))]  # type: ignore[union-attr]
        if len(rows) < _SHORTEST_RUN or not self._tracker.record_run(template, rows):
            for row, line in zip(rows, lines, strict=False):
                self._tracker.record(template, [*row, *template.constants], line)
        return len(rows)

    def _look_up(self, line: str) -> tuple[Template, list[str]]:
        key, numbers = ((), []) if self._has_ids or self._has_prose else _split(line)
        template = self._templates.get(key)
        if template is None:
            cut, is_chatty = without_prose(line), self._prose_kinds >= _KINDS_BEFORE_CUTTING_PROSE
            # Until a log has shown itself to be full of text, only a long `sample: ...` after the numbers is cut.
            self._has_prose = cut != line and (
                is_chatty or (cut.endswith(f":  {OPAQUE}") and line[len(cut) :].count(" ") > 5)
            )
            line = cut if self._has_prose else line
            if self._has_prose or not key:
                key, numbers = _split(line)
                template = self._templates.get(key)
        if template is None or template.has_ids:
            masked = mask_ids(line)
            self._has_ids = masked != line
            key, numbers = _split(masked)
            template = self._templates.get(key) or self._learn(key, line)
            if self._has_ids and self._may_echo_settings(template):
                key, numbers = _split(line)
                template = self._templates.get(key) or self._learn(key, line)
                template.has_ids = True
                return template, numbers + template.constants
        template.uses += 1
        if template.uses == _USES_BEFORE_COMPILING:
            end = key[-1] or ""
            if self._has_prose and template.is_plain and end.endswith(f" {OPAQUE}"):
                template.match = before_prose(pattern((*key[:-1], end[:-2]), numbers, any_padding=True))
            else:
                template.match = pattern(key, numbers, any_padding=template.is_plain).fullmatch
        if template.match:
            self._previous.successor = template
        return template, numbers + template.constants

    def _may_echo_settings(self, template: Template) -> bool:
        """A setting's value is kept as printed, hash or not."""
        return template.is_settings or not (template.is_plain or template.bar or self._preamble.is_over)

    def _learn(self, key: tuple[str | None, ...], line: str) -> Template:
        self._template_characters += len(line)
        self._prose_kinds += (len(line.split()) > 4 and not line[0].isspace()) or not line.isascii()
        if len(self._templates) >= _MAX_TEMPLATES or self._template_characters > _MAX_TEMPLATE_CHARACTERS:
            self._templates.clear()
            self._template_characters = 0
        template = self._templates[key] = analyse(key)
        template.runs_on = bool(_RUNS_ON.search(line))
        template.is_plain &= not (template.runs_on or opens_a_dict(template.body) or ends_in_a_tensor(template.body))
        if not (template.pieces or template.is_plain or template.is_settings):
            template.sign = sign_in(line)
        if BAD_BYTE in line and template.says.fields and re.search(rf"[\d.]{BAD_BYTE}|{BAD_BYTE}[\d.]", line):
            self._state.warn("a number stands beside a byte that is not valid text, and may be misread: set `encoding`")
        if template.says.has_decimal_comma:
            self._state.warn("a metric is printed with a decimal comma, which cannot be read reliably")
        return template

    def _read_line(self, template: Template, numbers: list[str], line: str, stream: int) -> None:
        if template.runs_on and (first := _RUNS_ON.search(line)):  # two processes wrote to one file
            self._read_lines([line[: first.end()], line[first.end() :]], stream)
            return
        if template.pieces:
            self._read_lines([restore(piece, numbers) for piece in template.pieces], stream)
            return
        if template.sign and (sign := sign_in(line)):  # again: an exit code of 0 is no failure
            self._state.health.see(sign, line)
            if sign in ("traceback", "exception", "oom", "fatal"):
                self._asides.kind = "error"
            if sign not in ("success", "complaint"):
                return
        is_training = self._preamble.is_over
        if (self._asides.kind or not is_training) and self._asides.covers(template, numbers, is_training):
            self._preamble.keep_settings(template, numbers)
            return
        if self._joins_block(template, numbers, stream) or self._joins_label(template, numbers, stream):
            return
        if self._headers and "," in self._headers[0].line and (spaced := with_spaced_commas(template.body, numbers)):
            self._read_lines([spaced], stream)
            return
        if template.header:
            self._keep_header(
                Header(
                    tuple(tuple(restore(cell, numbers) for cell in cells) for cells in template.header),
                    restore(template.body, numbers),
                )
            )
        elif template.row and self._headers:
            template = self._as_row(template, numbers)
        if template.bar or (template.ending and template.says.fields):
            self._preamble.is_over |= any(one.is_metric for one in template.says.fields)
            self._drawings.draw(template, numbers, line)
        elif not template.is_blank:
            if self._drawings.held:
                self._drawings.before(template, numbers)
            self._notice_restart(template)
            if template.speaks_of_a_run or (template.names_a_setting and not template.says.is_counted):
                self._tracker.run_announced_at = self._tracker.epoch
            if template.speaks_of_a_fold:
                self._tracker.fold_announced_at = self._tracker.epoch
            self._preamble.read(template, numbers, line)

    def _notice_restart(self, template: Template) -> None:
        """A program that says again what it said before it trained has started again."""
        if template.says.is_counted or (template.heading and template.heading.phase in HELD_OUT):
            return
        if not self._preamble.is_over:
            template.is_opening = True
        elif template.is_opening:
            self._tracker.router.has_restarted = True

    def _joins_block(self, template: Template, numbers: list[str], stream: int) -> bool:
        block = self._blocks.get(stream)
        if isinstance(block, SpreadDict) and block.accepts(body := restore(template.body, numbers)):
            block.add(body)
            if block.is_closed:
                self._end_block(stream)
            return True
        if isinstance(block, Box) and not template.is_blank and block.add(restore(template.body, numbers)):
            return True
        if isinstance(block, BrokenTensor) and (line := block.joined(restore(template.body, numbers))):
            del self._blocks[stream]
            self._read_lines([line], stream)
            return True
        if block:
            self._end_block(stream)
        if template.is_boxed:
            self._blocks[stream] = Box(restore(template.body, numbers))
        elif opens_a_dict(template.body):
            self._blocks[stream] = SpreadDict(restore(template.body, numbers))
        elif ends_in_a_tensor(template.body):
            self._blocks[stream] = BrokenTensor(restore(template.body, numbers))
        return stream in self._blocks

    def _joins_label(self, template: Template, numbers: list[str], stream: int) -> bool:
        label = self._labels.pop(stream, None)
        if label and _LONE_VALUE.fullmatch(template.body):
            self._read_lines([f"{label} {restore(template.body, numbers).strip()}"], stream)
            return True
        if template.awaits_value:
            line = restore(template.body, numbers)
            self._labels[stream] = WRAPPED + line.split()[-1] if template.bar or template.says.fields else line
        return False

    def _end_block(self, stream: int) -> None:
        if block := self._blocks.pop(stream, None):
            self._read_lines([block.as_line()[:MAX_LINE_LENGTH].rstrip(",{[ ")], stream)

    def _keep_header(self, header: Header) -> None:
        for old in [old for old in self._headers if old.readings == header.readings]:
            self._headers.remove(old)
        self._headers.appendleft(header)

    def _as_row(self, template: Template, numbers: list[str]) -> Template:
        for header in self._headers:
            if columns := columns_for(header, template.row, None):
                return template.under(columns)
        columns = columns_for(self._headers[0], template.row, restore(template.body, numbers))
        return template.under(columns) if columns else template
