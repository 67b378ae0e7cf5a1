"""Everything that can be known of a line without its values, worked out once for all lines like it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from sweeps.metrics.lines import NESTED, REDRAWN
from sweeps.metrics.log_parser import skeleton, tables, toolkits
from sweeps.metrics.log_parser.bars import TQDM, Bar, find_bar
from sweeps.metrics.log_parser.headings import Heading, as_heading
from sweeps.metrics.log_parser.labels import read_gap
from sweeps.metrics.log_parser.mappings import MAPPING_START, read_mapping
from sweeps.metrics.log_parser.prefixes import find_prefix
from sweeps.metrics.log_parser.sentences import read_sentence
from sweeps.metrics.log_parser.settings import ANNOUNCEMENT
from sweeps.metrics.log_parser.skeleton import ANY, MARK, MARKS, OPAQUE, STAMP, WHOLE
from sweeps.metrics.log_parser.statement import Statement
from sweeps.metrics.vocabulary import STOP_WORDS, is_metric, is_rate, is_setting, words

_NOISE = re.compile(
    r"\w(?:Warning|Error|Exception): |\[Warning\] |^\s*File \""
    rf"|^\s*\([\w{MARKS}-]+\): |\((?:in_features|kernel_size)="  # a model's layers
    r"|^\s*(?:print|logger\.\w+|logging\.\w+)\(|^\s*(?:def|assert|raise|import) "  # source code
)
_ERROR_LEVEL = re.compile(
    r"\b(?:ERROR|FATAL|CRITICAL)\b(?![:= ]*[-\d\U000f0000-\U0010ffff])|^(?:\S+ ?)?\[?[EF](?:\d{3,4})? \S"
)
_ALARM = re.compile(
    r"(?i)\b(?:exception|timed out|timing out|watchdog|fail(?:ed|ure)|abort\w*|killing|exceed\w*|invalid|cannot|unable"
    r"|exit\w* with|return ?code|exit ?code|errno|error code)\b"
)
_WARNING = re.compile(rf"{OPAQUE}:{ANY}: \w*Warning: .*")  # Python's, which may land at the end of any line
WRAPPED = " " * 24  # starts the further lines of a bar that was too wide
_NEW_RUN = re.compile(
    r"(?i)fold|\brun\b|seed|trial|start|begin|resum|repe[at]"
    r"|experiment|stage|task|tun[ei]|train on|param|device|gpu|data"
)
_NEW_MODEL = re.compile(r"(?i)fold|split|\brun\b|seed|trial|repe[at]|experiment|task")
_CUT_NUMBER = re.compile(rf"(?<!\S)-?{ANY}\S*…")
_CALL = re.compile(r"\b([A-Z]\w*|\w*(?:config|args))\(\s*(?:\w+=|$)")
_RECORD = re.compile(r"best|better|highest|lowest|improved|improvement|.*最[佳好优].*")
# Printed only when a record is broken.
_SAVING = re.compile(r"(?i)\W*sav(?:ing|ed)\b.{0,60}\bwith |.{0,80} reached .{0,40}\bsaving ")
# A tag on an epoch's usual line, not a line of its own.
_RECORD_TAG = re.compile(r"(?i)^\s*[\[(*]+ ?new best!? ?[\])*]+(?= *\[?(?:epoch|step|iter))")
_THOUSANDS = re.compile(rf"((?i:\b(?:step|iter|iteration|update|ep|episode)s?)[:= ]+{WHOLE})([kKM])\b")
_NAMES_A_SETTING = re.compile(r"(?<![\w.])[^\W\d][\w.]{0,99}(?=['\"]? *[:=])")


@dataclass(eq=False)
class Template:
    says: Statement
    body: str = ""  # the skeleton, without the logger's prefix
    constants: list[str] = field(default_factory=list)
    ending: str = ""
    pieces: list[str] = field(default_factory=list)  # several lines that were glued into one
    runs_on: bool = False  # its last number has the next line's timestamp glued to it
    bar: Bar | None = None
    heading: Heading | None = None
    header: tuple[tables.Cells, ...] = ()
    row: tables.Cells = ()
    is_boxed: bool = False
    awaits_value: bool = False  # `Accuracy:`, with its number on the next line
    is_blank: bool = False  # or a ruled line
    is_noise: bool = False  # a warning, an error, source code or a model's layer
    is_rehearsal: bool = False  # it heads a check before training
    is_opening: bool = False  # it came before training
    is_settings: bool = False  # whatever numbers it holds, they are not measurements
    names_a_setting: bool = False
    is_plain: bool = False  # a finished line with a counter or a metric, and nothing else to it
    is_record: bool = False  # it announces a best-so-far
    speaks_of_a_run: bool = False  # a fold, a seed or a fresh start, after which epochs may start again
    speaks_of_a_fold: bool = False  # or the like: what follows is no further stage of the same model
    sign: str | None = None  # of the run's health
    rows: dict[tables.Cells, "Template"] = field(default_factory=dict)  # this row, under each header
    has_ids: bool = False  # it was made from a line whose hashes were left in
    uses: int = 0
    match: Callable[[str], re.Match[str] | None] | None = None  # once it has been used often enough to pay
    successor: "Template | None" = None  # the last one with a `match` that came after it
    shape: Any = None  # the tracker's note on it

    def under(self, columns: tables.Cells) -> "Template":
        if columns not in self.rows:
            says = tables.read_row(columns, self.row)
            says.rank = self.says.rank
            self.rows[columns] = replace(self, says=says, row=(), rows={}, shape=None, is_settings=False, heading=None)
            self.rows[columns].is_record &= not says.is_counted  # `best` is a remark on an epoch's usual row
        return self.rows[columns]


def analyse(key: tuple[str | None, ...]) -> Template:
    bones = skeleton.build(key)
    ending = bones[-1] if bones.endswith((REDRAWN, NESTED)) else ""
    bones = bones.removesuffix(ending)
    stamped = skeleton.mask_stamps(bones)
    if pieces := _unglue(bones, stamped):
        return Template(Statement(), pieces=[*pieces[:-1], pieces[-1] + ending])
    if _THOUSANDS.search(bones):
        spelt_out = _THOUSANDS.sub(lambda found: found[1] + ("e6" if found[2] == "M" else "e3"), bones)
        return Template(Statement(), pieces=[spelt_out + ending])
    prefix = find_prefix(stamped)
    simplifier = skeleton.Simplifier(len(key) // 2)
    text = _RECORD_TAG.sub("", simplifier.simplify(stamped[prefix.end :]))
    text = _WARNING.sub("", text) if "Warning: " in text else text
    says = Statement(phase=prefix.phase, announced=prefix.phase)
    template = Template(says, bones[prefix.end :], simplifier.constants, ending)
    if prefix.rank:
        says.rank = skeleton.slot(prefix.rank if MARK.match(prefix.rank) else simplifier.constant(prefix.rank, False))
    if not text.strip() or tables.RULE.fullmatch(text) or toolkits.find("ignore", text):
        template.is_blank = True
    elif _NOISE.search(text):
        template.is_noise = True
    else:
        _read(template, toolkits.rewritten(text))
        template.is_rehearsal = bool(toolkits.find("rehearsal", text))
        if _is_an_error(template, bones, text):
            return Template(Statement(), template.body, simplifier.constants, ending, is_noise=True)
    return template


def _is_an_error(template: Template, bones: str, text: str) -> bool:
    """Some trainers log their metrics at the level ERROR, and some have a metric named `failed`."""
    says = template.says
    if not says.fields or template.bar:
        return False
    is_measured = any(one.is_measured for one in says.fields)
    has_level, has_alarm = bool(_ERROR_LEVEL.search(bones)), not says.keyed and bool(_ALARM.search(text))
    is_message = not (is_measured or says.is_counted or template.row or template.is_settings) and len(text.split()) > 4
    return (has_level and has_alarm) or (is_message and (has_level or has_alarm))


def _unglue(bones: str, stamped: str) -> list[str]:
    """Text printed straight after a bar, or log records whose line breaks were lost."""
    if STAMP not in stamped:
        return []
    cuts = [found.end() for found in TQDM.finditer(stamped) if stamped[found.end() :].strip()]
    if cuts:
        return [bones[start:end] + REDRAWN for start, end in zip([0, *cuts], cuts, strict=False)] + [bones[cuts[-1] :]]
    opening = re.match(rf"[^{STAMP}]{{0,20}}{STAMP}{{9,}}[^{STAMP}]", stamped)
    cuts = [found.start() for found in re.finditer(re.escape(opening[0]), stamped)] if opening else []
    return [bones[start:end] for start, end in zip(cuts, [*cuts[1:], None], strict=True)] if len(cuts) > 2 else []


def _read(template: Template, text: str) -> None:
    says = template.says
    bar = template.bar = find_bar(text)
    table_text = bar.title.rstrip(" :|") if bar else text
    text = bar.text if bar else text
    if bar and table_text.endswith("…"):  # cut to the terminal's width, perhaps within a number
        text = _CUT_NUMBER.sub(" …", text, count=1)
        table_text = _CUT_NUMBER.sub(" …", table_text)
    if mapping := MAPPING_START.search(text):
        read_mapping(text, mapping.start(), says)
    else:
        read_sentence(text, says)
        template.row = tables.as_row(table_text)
        if known := () if template.row else toolkits.whole_headers(table_text):
            says.fields = []  # the bar's time is no value of the last column that fitted
        template.header = () if template.row else known + tables.as_header(table_text)
        pair = tables.boxed_pair(text)
        template.is_boxed = bool(pair and (template.row or pair[0].endswith("/")))
    template.is_record = any(map(_RECORD.fullmatch, says.head)) or (
        bool(says.fields) and says.fields[0].is_metric and (says.fields[0].is_record or bool(_SAVING.match(text)))
    )
    template.is_record |= bool(says.fields) and says.fields[0].label in ("best_epoch", "best_step", "best_iteration")
    if text.rstrip().endswith(":"):
        label = read_gap(text[-100:]).label
        is_wrapped = bool(label) and (bool(bar) or text.startswith(WRAPPED))
        template.awaits_value = is_wrapped or (not says.fields and is_metric(label))
    template.is_settings = not bar and _is_settings(says, text)
    template.names_a_setting = template.is_settings or any(
        map(is_setting, [*_NAMES_A_SETTING.findall(text), *(one.label for one in says.fields)])
    )
    template.speaks_of_a_run = template.is_settings or bool(_NEW_RUN.search(text))
    template.speaks_of_a_fold = bool(_NEW_MODEL.search(text))
    if not (says.is_counted or says.keyed or any(one.is_metric for one in says.fields)) and _is_prose(text):
        says.fields = []
    if template.is_settings:
        template.says = says = Statement()
    if not says.fields and len(says.head) > 5 and not re.match(r"(?i)\W*(?:epoch|step|iter)", text):
        says.epoch = says.step = None  # a number in a sentence, not a heading
    if not any(one.is_metric for one in says.fields):
        template.heading = as_heading(bar.title if bar else text, bool(bar)) if not says.fields or bar else None
    is_certain = (
        says.is_counted
        and any(one.is_metric or not is_setting(one.label) for one in says.fields)
        and not template.heading
    )
    template.is_plain = (
        not (bar or template.ending or template.row or template.header or "{" in text[-3:])
        and not template.awaits_value
        and (is_certain or (any(one.is_measured for one in says.fields) and not template.names_a_setting))
    )


def _is_prose(text: str) -> bool:
    return sum(word in STOP_WORDS for word in words(text)) > 2 and len(text.split()) > 10


def _is_settings(says: Statement, text: str) -> bool:
    measured = sum(one.is_measured for one in says.fields)
    call = _CALL.search(text)
    opening = text[: call.end() if call else text.find("{") + 1]
    if opening and ANNOUNCEMENT.search(opening) and not MARK.search(opening):
        return True
    if call and not measured and not re.search(ANY, opening):
        return True
    keys = _NAMES_A_SETTING.findall(text)
    settings = sum(is_setting(key) and not is_rate(key) for key in keys)
    if settings >= 2 and ANNOUNCEMENT.match(text.lstrip()) and re.match(r"[^:=]{1,30}: *[^\W\d]\w*=", text):
        return True
    if settings >= max(5, 3 * measured) and len(keys) - len(says.fields) >= 8:
        return True  # many settings, many of them words, and a threshold or two that sound like metrics
    if measured or says.total is not None or (not says.keyed and says.fields and says.fields[-1].is_metric):
        return False
    leads_with_counter = says.is_counted and not says.keyed and re.match(r"(?i)\W*(?:epoch|step|iter)", text)
    return settings >= 2 and settings * 3 >= len(says.fields) and not leads_with_counter
