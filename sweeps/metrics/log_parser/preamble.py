"""Tells settings from metrics where only the place in the log can: `width: 0.5` may be either."""

from collections.abc import Hashable
from typing import NamedTuple

from sweeps.metrics.log_parser.settings import ANNOUNCEMENT, LoggedSettings, literal, spoken
from sweeps.metrics.log_parser.skeleton import is_decimal, restore, slot
from sweeps.metrics.log_parser.templates import Template
from sweeps.metrics.log_parser.tracker import Tracker
from sweeps.metrics.log_parser.values import counter
from sweeps.metrics.parse_state import ParseState
from sweeps.metrics.vocabulary import is_rate, is_result, is_setting

_MAX_SETTINGS = 5000
_CERTAIN_LINES = 50
_MAX_REPEATS = 2000
_CHANGES_OF_A_METRIC = 10


class _Undecided(NamedTuple):
    template: Template
    numbers: list[str]
    line: str
    keys: list[str]  # under which it is in the config meanwhile
    is_announced: bool  # it stood under a heading such as `Arguments:`
    earlier: list[tuple[Template, list[str], str]]  # the lines like it so far


class Preamble:
    """Until training starts, a doubtful line is a setting. It becomes a metric if it comes again with another
    value, or if the log ends without any other."""

    def __init__(self, state: ParseState, tracker: Tracker) -> None:
        self._config = state.config
        self._tracker = tracker
        self._settings = LoggedSettings()
        self._undecided: dict[Hashable, _Undecided] = {}
        self._has_metrics = False
        self._has_counted = False
        self._stands_alone = False
        self._training_lines = 0
        self.is_over = False

    def read(self, template: Template, numbers: list[str], line: str) -> None:
        says = template.says
        if self.is_over:
            if template.names_a_setting and not says.is_counted:
                self._keep(template, numbers, only_settings=not template.is_settings)
            self._believe(self._undecided.pop(_identity(template), None) if self._undecided else None)
            self._pass_on(template, numbers, line)
        elif self._is_training(template, numbers):
            if template.names_a_setting and not says.is_counted:
                self._keep(template, numbers, only_settings=True)
            self._has_metrics |= any(one.is_metric for one in says.fields)
            if says.is_counted and not self._has_counted:
                self._has_counted = True
                # Only the line just before may be part of the first epoch, and only if it comes again.
                last = list(self._undecided.items())[-1:] if self._stands_alone else []
                self._undecided = dict(last)
            self._believe(self._undecided.pop(_identity(template), None))
            self._pass_on(template, numbers, line)
            self._training_lines += 1
            self.is_over = says.is_counted and (self._has_metrics or says.epoch is not None)
            self.is_over |= self._training_lines > _CERTAIN_LINES
            self._settings.interrupt()
        else:
            self._read_setting(template, numbers, line)

    def keep_settings(self, template: Template, numbers: list[str]) -> None:
        """Of a line that holds no metric, whatever it sounds like."""
        if not self.is_over:
            self._keep(template, numbers, only_settings=True)

    def _is_training(self, template: Template, numbers: list[str]) -> bool:
        says, settings = template.says, self._settings
        if not self._has_metrics and settings.goes_on(template.body):
            return False
        if says.is_counted:
            if says.fields or self._has_metrics or says.total is not None or "/" in template.body:
                return True
            if template.body.lstrip().startswith(("---", "===", "***", "###")):
                return True  # a heading
            is_keyed = ":" in template.body or "=" in template.body
            if is_keyed and settings.in_block and ("_" in template.body or template.body[0].isspace()):
                return False
            index = says.step if says.epoch is None else says.epoch
            return counter(numbers[index or 0]) <= 1 or not (is_keyed or settings.in_block)
        if self._has_metrics:
            return any(one.is_metric or not is_setting(one.label) for one in says.fields)
        if any(one.is_measured for one in says.fields):
            return not (settings.announced and len({one.label for one in says.fields}) == 1)
        return any(one.is_metric for one in says.fields) and not settings.in_block and not template.names_a_setting

    def _read_setting(self, template: Template, numbers: list[str], line: str) -> None:
        says, settings = template.says, self._settings
        identity = _identity(template)
        held = self._undecided.get(identity)
        if held and (_is_news(held, template, numbers) or len(held.earlier) >= _MAX_REPEATS):
            self._has_metrics = True
            self._believe(self._undecided.pop(identity))
            self._tracker.record(template, numbers, line)
            return
        self._stands_alone = not (settings.in_block or settings.announced)
        keys = self._keep(template, numbers, only_settings=template.is_noise)
        for key, value in () if template.is_noise else spoken(restore(template.body, numbers)):
            if len(self._config) < _MAX_SETTINGS and not any(known.endswith(key) for known in keys):
                self._config.setdefault(key, value)
        if not keys:
            is_heading = (
                len(template.body) < 120 and ANNOUNCEMENT.search(template.body) and " end " not in template.body
            )
            settings.announced = bool(is_heading) or (settings.announced and template.body.rstrip().endswith(":"))
        if any("." in key for key in keys) and template.body[:1].isspace() and any(map(is_setting, keys)):
            self._tracker.router.heading = None  # `TRAIN:` was a section of the config
        if not says.is_counted and template.heading and (self._stands_alone or not template.heading.is_subject):
            self._tracker.advance(template, numbers)
        could_be_metric = not says.is_counted and not all(is_setting(one.label) for one in says.fields)
        if could_be_metric and len(self._undecided) < _MAX_SETTINGS:
            earlier = held.earlier if held else []
            earlier += [held[:3]] if held else []
            self._undecided.pop(identity, None)
            self._undecided[identity] = _Undecided(template, numbers, line, keys, settings.announced, earlier)

    def _keep(self, template: Template, numbers: list[str], only_settings: bool) -> list[str]:
        """Before training, a later value overrides an earlier one. After, the learning rate moves on its own."""
        found = self._settings.read(restore(template.body, numbers))
        if not found:  # `seed 3 lr 0.1`
            spaced = [one for one in template.says.fields if is_setting(one.label) and " " not in one.printed]
            found = {one.printed: literal(numbers[slot(one.mark)]) for one in spaced if not one.unit}
        for key, value in found.items():
            if len(self._config) < _MAX_SETTINGS and not (only_settings and not is_setting(key)):
                if not (self.is_over or self._has_metrics) and value != [self._config.get(key)]:
                    self._config[key] = value
                elif not is_rate(key) or template.is_settings or not self.is_over:
                    self._config.setdefault(key, value)
        return list(found)

    def _pass_on(self, template: Template, numbers: list[str], line: str) -> None:
        if template.heading or not template.says.fields:
            self._tracker.advance(template, numbers)
        if template.says.fields:
            self._tracker.record(template, numbers, line)

    def _believe(self, held: _Undecided | None, stays_a_setting: bool = False) -> None:
        if held:
            for key in [] if stays_a_setting else held.keys:
                if not is_setting(key):
                    self._config.pop(key, None)
            for template, numbers, line in [*held.earlier, held[:3]]:
                self._tracker.record(template, numbers, line)

    def close(self, has_failed: bool) -> None:
        undecided = list(self._undecided.values())
        for held in [] if has_failed or self.is_over else undecided:
            fields = held.template.says.fields
            is_answer = not held.is_announced and len(fields) == 1 and is_result(fields[0].label)
            if is_answer or any(one.is_measured for one in fields) or (held is undecided[-1] and not self._has_metrics):
                self._believe(held)
            elif not self._has_metrics and any(
                is_decimal(one.mark) or one.is_metric or not held.is_announced for one in fields
            ):
                self._believe(held, stays_a_setting=True)  # nothing says which it is


def _identity(template: Template) -> Hashable:
    return (*template.says.head, *(one.key for one in template.says.fields))


def _is_news(held: _Undecided, template: Template, numbers: list[str]) -> bool:
    is_often = len(held.earlier) >= _CHANGES_OF_A_METRIC
    return any(
        (
            new.is_metric
            or (
                (is_decimal(new.mark) or (is_often and " " not in new.printed) or is_result(new.label))
                and not is_setting(new.label)
                and template.body[:1] not in " \t"
            )
        )
        and numbers[slot(new.mark)] != held.numbers[slot(old.mark)]
        for old, new in zip(held.template.says.fields, template.says.fields, strict=True)
    )
