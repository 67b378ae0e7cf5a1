"""Reads labels and numbers from running text."""

import re

from sweeps.metrics.catalog import MAX_SERIES
from sweeps.metrics.log_parser.labels import Gap, label_after, read_gap
from sweeps.metrics.log_parser.lists import pair_up
from sweeps.metrics.log_parser.skeleton import ANY, DECIMAL, MARK, WHOLE, is_decimal, slot
from sweeps.metrics.log_parser.statement import Statement
from sweeps.metrics.vocabulary import (
    PHASES,
    SELECTING_WORDS,
    STOP_WORDS,
    THRESHOLD_WORDS,
    counter_kind,
    is_incidental,
    is_loss,
    is_metric,
    is_rate,
    is_result,
    is_setting,
    phase_in,
    word_set,
    words,
)

_UNIT = (
    r"%|(?:[A-Za-z]+ ?)?/ ?(?:s|sec|second|step|it|iter|batch|epoch|sample|img|image)"
    r"|[mµun]?s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|[KkMGT]i?B|[KkMGB]|dB|bytes|fps|秒"
)
_RATES = rf"(?:{DECIMAL} [A-Za-z]+/s(?:ec)?\b *){{1,5}}(?! *(?:[:=]|{ANY}))"  # each before its unit
# A word that a separator or a number follows is the next label, not a unit.
TAIL = re.compile(
    rf"(?:\.(?![\w.]))?(?:%?(?: */ *| of | out of )(?P<total>{ANY}|\?|Unknown)(?P<third>(?:%? ?/ ?{ANY})*))?"
    rf"(?:(?P<unit>(?:{_UNIT})(?![A-Za-z\d_])| %"
    rf"| (?:{_UNIT})(?![\w/@-]| ?[:=]| +(?!{_RATES}){DECIMAL}(?! ?(?:s|sec)\b)))"
    rf"(?P<more>(?<=[hms])(?: ?{ANY}(?:m|s|ms)\b| ?{ANY}m(?={ANY}))*)?)?"
    rf"(?: ?(?:±|\+-|\+/-|\+) ?{ANY}(?:%|m?s\b)?)?"
    rf"(?: *\( *(?:(?i:avg|average|mean)[:= ]*)?(?P<aside>{ANY}) ?(?P<percent>%)?(?:/{ANY}|[a-z ]{{0,4}})\))?"
)
# The rest of a short list, from its first number: one metric at several cut-offs, or for several classes.
LIST = re.compile(rf"(?=[^\]]{{0,200}}{DECIMAL}){ANY}\.?(?:(?:,\s*|\s+){ANY}\.?){{1,11}}\s*\]")
_DURATION_PART = re.compile(rf"({ANY})([a-z]+)")
_COUNTER_BEFORE_COLON = re.compile(r"(?i) (batches|steps|iters|iterations|epochs|episodes|examples|samples)(?= ?:)")
_COUNTER_AFTER = re.compile(
    r"(?i)(?:st|nd|rd|th)?\]? ?(?:training (?=step|iter))?"
    r"(batches|batch|steps|step\(s\)|iters|iterations|epochs?|轮|个epoch|次迭代|步)"
    rf"(?![a-z_]| *[:=\[#]| +{ANY})"
)
_BARE_LIST = re.compile(rf"{DECIMAL}%?(?:(?:, *| +){DECIMAL}%?){{2,11}}(?= *(?:$|[|;]))")
_LONG_LIST = re.compile(rf"{DECIMAL}%?(?:(?:, *| +){DECIMAL}%?){{12,}}")
_SLASHED = re.compile(r"[\w@-]+(?: ?/ ?[\w@-]+)+")
_BRACKETED_TOTAL = re.compile(rf"(?<={WHOLE})\] ?/ ?\[(?={WHOLE}\])")  # `[3]/[10]`
_TAGGED = re.compile(
    rf"(?<![\w@])([^\W\d][\w@-]{{0,40}}) +"
    rf"({WHOLE}(?= +{DECIMAL}(?![%\w])| ?[:=] *{DECIMAL})|{DECIMAL}(?=: +{DECIMAL}))"
)
_SCORE_OF = re.compile(rf"(?i)\b(accuracy|acc|precision|recall|f1|iou|dice) +(?:of|for) +({WHOLE})(?= ?: *{ANY})")
_RANGE = re.compile(rf"(?i)\b(batch|step|iter|iteration)(?:es|s)?([ :\[]+){WHOLE}-(?={WHOLE})")  # counts as its end
_AT_IOU = re.compile(rf"(?i) ?@ ?IoU ?= ?({DECIMAL})(?:[:-]({DECIMAL}))? *[:=|] *(?={ANY})")
_QUOTIENT = re.compile(rf" ?= ?({DECIMAL})(?! ?%)")
_COMPARISON = re.compile(
    r"(?i)(?:\S+ ){0,2}\S+ (?:did not |has not |hasn't |not )?(?:improved?|(?:de|in)creased)\b"
    r"(?= from| by| *\(|:(?! *(?:true|false|yes|no)\b)).*"
    rf"|(?:best|previous|prev)?[: ]*{DECIMAL}%? *(?:-+>|→) *{DECIMAL}.*"
)
_PHASE_AT_END = re.compile(r"(?i)\W*(?:(?:on|for|in) (?:the )?)?(\w+)(?: (?:set|data|split))?\W*")
_ASIDE_ENDS = re.compile(rf"[a-z ]{{0,12}}\) ?[:=]( *{ANY})?")
_PHASE_AFTER = re.compile(r" ?\((\w+)\)(?! ?[:=]| [^\W\d])")
_IDENTIFYING = word_set("class task client layer level stage agent domain output dataloader label region")
_RANK_WORDS = {"rank", "worker", "gpu", "process", "proc", "node", "replica"}
_BOOKKEEPING = {"fold", "run", "trial", "pid", "v_num", "eta", "remaining", "remain", "left", "version", "line"}
_REACH = 160  # characters before a number in which its label is looked for


def read_sentence(text: str, into: Statement) -> None:
    if re.search(r"(?i)improve|creased|->|→", text):
        text = _COMPARISON.sub(" ", text) if len(text) < 1000 else text
    text = _SCORE_OF.sub(r"\1_\2", _RANGE.sub(r"\1\2", text))
    text = _AT_IOU.sub(lambda found: f"@{'_'.join(filter(None, found.groups()))}: ", text) if "@" in text else text
    text = pair_up(_BRACKETED_TOTAL.sub("/", text))
    _Sentence(_TAGGED.sub(_with_tag, text), into).read()


def _with_tag(found: re.Match[str]) -> str:
    """In `recall 10 0.5`, the 10 says which recall."""
    is_tagged = is_metric(found[1]) and not counter_kind(found[1]) and found[1] != "per"
    return f"{found[1]}_{found[2]}" if is_tagged else found[0]


class _Sentence:
    def __init__(self, text: str, into: Statement) -> None:
        self._text = text
        self._into = into
        self._start = 0  # of the text that no number has used yet
        self._unlabelled: list[tuple[str, str | None]] = []  # counters, with their totals
        self._subject: Gap | None = None  # the `loss` of `loss at step 5: 0.3`

    def read(self) -> None:
        text, position = self._text, 0
        while len(self._into.fields) < MAX_SERIES and (found := MARK.search(text, position)):
            tail = TAIL.match(text, found.end())
            assert tail
            before = text[max(self._start, found.start() - _REACH) : found.start()]
            if self._is_part_of_a_label(before, found[0], tail):
                position = found.end()
            else:
                self._start = position = self._read_number(read_gap(before), found[0], tail)
        self._read_end(text[self._start :])

    def _is_part_of_a_label(self, before: str, mark: str, tail: re.Match[str]) -> bool:
        """`top 5 acc`, `accuracy on the 500 test images`, `AP @[ IoU=0.50 ]`."""
        after = self._text[tail.start() : tail.start() + 3]
        if before.endswith("_") or before.rfind("@[") > before.rfind("]"):
            return True
        aside = re.search(r"([^\W\d]\w*) ?\(([^():=]*[a-z] )?$", before)
        if aside and (end := _ASIDE_ENDS.match(self._text, tail.start())):
            is_counter = any(map(counter_kind, words(aside[0]))) or phase_in(aside[1])
            if (is_metric(aside[1]) and aside[2]) or (end[1] and not (is_counter or is_decimal(mark))):
                return True  # `loss (mean of the last 100): 0.3`, `avg(100): 0.3`
        if re.search(r"(?i)(?:\btop|@) *$", before) and re.match(rf"\)? *(?:[:=]|[^\W\d]|{DECIMAL})", after):
            return True
        if re.match(r"[A-Za-z][ _]", after) and not (tail[0] or is_decimal(mark) or before.rstrip()[-1:] in (":", "=")):
            return True  # 3D
        said = words(before[-20:])
        in_prose = bool(said) and said[-1] in ("the", "on", "over", "of", "all", "for") and before.endswith(" ")
        return in_prose and not (is_decimal(mark) or tail[0]) and bool(re.match(r" [^\W\d]", after))

    def _read_number(self, gap: Gap, mark: str, tail: re.Match[str]) -> int:
        """Returns where the text that this number uses ends."""
        into, end = self._into, tail.end()
        total = tail["total"] if tail["total"] and MARK.match(tail["total"]) else None
        subject, self._subject = self._subject, None
        word = (words(gap.printed) or ("",))[-1]
        selects = word in THRESHOLD_WORDS or (word in SELECTING_WORDS and not is_decimal(mark))
        if selects and not (total or into.selector or into.fields or is_metric(gap.label)):
            into.selector = (word, slot(mark))
        kind = None if tail["unit"] else counter_kind(gap.printed)
        kind = "epoch" if total and gap.printed.lower() == "epochs" else kind
        if kind and (not is_decimal(mark) or (kind in ("epoch", "global") and not is_metric(gap.label))):
            if not self._dates_a_record(gap):
                into.count(kind, mark, total)
            return self._after_counter(gap, end)
        if total and gap.label and gap.is_explicit and (quotient := _QUOTIENT.match(self._text, end)):
            into.note(gap.context)
            into.add(gap.printed, gap.label, quotient[1])
            return quotient.end()
        if not is_decimal(mark) and not tail["unit"] and (used := self._read_whole(gap, mark, total, tail)):
            self._subject = self._subject or subject
            return used
        if not gap.label and subject and not words(gap.context) and (gap.is_explicit or is_decimal(mark)):
            gap = subject._replace(joint=":", context="")
        after = None if gap.label and (gap.is_explicit or is_metric(gap.label)) else label_after(self._text, end)
        is_counted = into.is_counted or bool(self._unlabelled)
        if after and (is_metric(after[0]) or (not gap.label and is_decimal(mark) and is_counted)):
            into.note(f"{gap.context} {gap.printed}")
            if _BOOKKEEPING.isdisjoint(words(after[0])):
                self._add(Gap("", after[0], after[0], ":"), mark, tail)
            return after[1]
        if not gap.label and "/" in (tail["unit"] or "") and tail["unit"].strip()[0] != "/":
            gap = Gap(gap.context, tail["unit"].strip(), tail["unit"].strip(), ":")
        if (of := _PHASE_AFTER.match(self._text, end)) and of[1].lower() in PHASES:
            label = gap.label or (into.fields[-1].label if into.fields else "")
            gap, end = Gap(gap.context, f"{label} ({of[1]})", f"{label} ({of[1]})", ":"), of.end()
        elif not into.fields and is_decimal(mark):
            gap = self._completed(gap)
        into.note(gap.context)
        if not is_decimal(mark) and is_metric(gap.label) and re.match(rf",{WHOLE}", self._text[end : end + 2]):
            into.has_decimal_comma = True
        listed = (LIST if "[" in gap.joint else _BARE_LIST).match(self._text, tail.start() - 1)
        if listed and is_metric(gap.label):
            into.add_list(gap.printed, gap.label, MARK.findall(listed[0]))
            return listed.end()
        if too_long := _LONG_LIST.match(self._text, tail.start() - 1):
            return too_long.end()  # its first item is not the label's value
        if self._is_a_value(gap, mark, tail):
            self._add(gap, mark, tail)
        else:
            into.note(gap.printed)
        return end

    def _dates_a_record(self, gap: Gap) -> bool:
        """The 2 of `acc 0.5 (best 0.7 at epoch 2)` is not this line's epoch."""
        fields = self._into.fields
        is_aside = len(fields) > 1 and fields[-1].is_record and not fields[0].is_record
        return is_aside and bool(re.match(r"\W*(?:@|(?:at|in|on|from) )", f"{gap.context} {gap.printed}"))

    def _completed(self, gap: Gap) -> Gap:
        """A label for the first number of `Epoch 3: 0.4`, and a whole one for `Accuracy of class: cat is 0.4`."""
        if not gap.label and gap.is_explicit and self._into.is_counted and not words(gap.context):
            return gap._replace(printed="value", label="value") if not self._unlabelled else gap
        subject = next(filter(is_metric, words(gap.context)[-4:]), None)
        if subject and gap.label and not (is_metric(gap.label) or is_incidental(gap.label) or phase_in(gap.label)):
            return gap._replace(label=f"{subject} {gap.label}")
        return gap

    def _after_counter(self, gap: Gap, end: int) -> int:
        *before, last = gap.printed.split() or [""]
        self._into.has_phased_path |= "/" in last and bool(phase_in(last))
        phrase = " ".join(word for word in before if word.lower() != "global")
        subject = read_gap(phrase)
        if is_metric(subject.label) or is_incidental(subject.label):
            self._subject = subject
            self._into.note(f"{gap.context} {subject.context} {phase_in(phrase) or ''}")
        else:
            self._into.note(f"{gap.context} {phrase} {phase_in(last) or ''}")
        return end

    def _read_whole(self, gap: Gap, mark: str, total: str | None, tail: re.Match[str]) -> int:
        """A whole number that counts or identifies. Returns where it ends, or 0 if it is none."""
        into, text, end = self._into, self._text, tail.end()
        last = (words(gap.printed) or ("",))[-1]
        counted = _COUNTER_AFTER.match(text, end)
        if last == "after" or (total and not gap.label):
            counted = counted or _COUNTER_BEFORE_COLON.match(text, end)
        if (
            counted
            and not (gap.label and gap.is_explicit)
            and (total or text[end] != " " or last in ("", "after", "at"))
        ):
            into.count(counter_kind(counted[1]) or ("epoch" if "epoch" in counted[1].lower() else "step"), mark, total)
            end = counted.end()
            self._after_counter(gap._replace(printed=f"{gap.printed} _"), end)
            return end
        if last in _IDENTIFYING and not total and not is_metric(gap.label):
            into.part = "" if last == "output" else last + mark
        elif last in _RANK_WORDS and not into.fields and not is_metric(gap.label):
            into.rank = slot(mark)
        elif last in PHASES and not total and re.match(rf" *\[ *{WHOLE}/", text[end : end + 12]):
            into.count("epoch", mark)
        elif not self._is_unlabelled_counter(gap, total, end):
            return 0
        else:
            self._unlabelled.append((mark, total))
        into.note(f"{gap.context} {gap.printed}")
        return end

    def _is_unlabelled_counter(self, gap: Gap, total: str | None, end: int) -> bool:
        """`[3/10]`, `[3, 200]`, `[50]` or a leading `50:`, before the first metric."""
        text, fields = self._text, self._into.fields
        if total and "[" in gap.joint and not gap.label and fields and is_loss(fields[-1].label):
            return True  # not after an accuracy, whose fraction it would be
        if any(field.is_metric for field in fields[:50]) or is_metric(gap.label):
            return False
        if total:
            return not gap.is_explicit or not gap.label or "[" in gap.joint or bool(phase_in(gap.label))
        if self._into.fields:
            return False
        if "[" in gap.joint and re.match(rf" *(?:\]|, *{WHOLE}(?:/ *{WHOLE})?\])", text[end : end + 14]):
            return not gap.label or not gap.is_explicit or bool(phase_in(gap.label))
        if self._unlabelled and gap.context.strip() == "," and text[end : end + 1] == "]":
            return True
        at_start = self._start == 0 and not (gap.label or words(gap.context))
        return at_start and bool(
            re.match(rf"(?::| ?\))?\s+(?:\| *|\[)?[^\W\d]|:\s+{DECIMAL}| \|| - +{DECIMAL}", text[end : end + 12])
        )

    def _is_a_value(self, gap: Gap, mark: str, tail: re.Match[str]) -> bool:
        said = words(gap.label)
        follows = self._text[tail.end() : tail.end() + 24]
        if (
            not said
            or not _BOOKKEEPING.isdisjoint(said[-2:])
            or gap.label == "v_num"
            or (said[-1].isdigit() and len(said) == 1)
        ):
            return False
        if self._text[tail.start() - 2 : tail.start() - 1] == "/":
            return False  # the end of a path
        if re.match(r"[A-Za-z_]", follows) and not tail[0] and not is_decimal(mark):
            return False  # 4bit, 3rd
        if re.match(rf",{WHOLE}" if not is_decimal(mark) else r"(?!)", follows) or (
            re.search(r"[\[(]", gap.joint) and re.match(rf",? *{ANY}", follows)
        ):
            return False  # a decimal comma, or the start of a list
        if tail["total"] and not is_decimal(mark) and not is_metric(gap.label):
            return False
        if gap.is_explicit:
            return True
        if is_metric(gap.label) or is_rate(gap.label):
            return is_decimal(mark) or words(gap.printed)[-1] not in STOP_WORDS
        if self._is_a_bare_result(gap, follows):
            return True
        is_short = len(gap.printed.split()) <= 3 and words(gap.printed)[-1] not in STOP_WORDS and "|" not in gap.joint
        return is_short and bool(is_decimal(mark) or tail["unit"] or self._into.fields or "_" in gap.label)

    def _is_a_bare_result(self, gap: Gap, follows: str) -> bool:
        """`result 3` and `step 5 hops 3`, whose number may well have a point on the next line."""
        label = gap.printed
        if not label.isalpha() or gap.joint.strip() or words(gap.context) or follows.lstrip()[:1] not in ",;|":
            return False
        is_other = label.lower() in STOP_WORDS or is_setting(label) or phase_in(label) or counter_kind(label)
        return is_result(label) or (self._into.is_counted and not is_other and not label.lower().startswith("epoch"))

    def _add(self, gap: Gap, mark: str, tail: re.Match[str]) -> None:
        into, unit = self._into, (tail["unit"] or "").strip() or None
        hint = (words(gap.context) or ("",))[-1]
        if tail["total"] and self._add_slashed(gap, [mark, *MARK.findall(tail["total"] + tail["third"])], unit):
            return
        is_fraction = bool(tail["total"] and MARK.match(tail["total"])) and not is_decimal(mark) and not tail["third"]
        if tail["percent"] and (is_fraction or not (is_decimal(mark) or unit)):
            into.add(gap.printed, gap.label, tail["aside"], "%", hint)
            return
        if is_fraction and (percent := re.match(rf" ?[=,]? ?\[?({ANY}) ?%", self._text[tail.end() : tail.end() + 8])):
            into.add(gap.printed, gap.label, percent[1], "%", hint)
            return
        field = into.add(gap.printed, gap.label, mark, unit, hint)
        field.over = tail["total"] if is_fraction else None
        if (
            tail["total"]
            and is_decimal(mark)
            and not tail["third"]
            and field.is_metric
            and is_decimal(tail["total"][0])
        ):
            into.add(gap.printed, gap.label, tail["total"], unit)
        field.more = tuple(_DURATION_PART.findall(tail["more"] or ""))
        if (
            tail["aside"]
            and is_decimal(tail["aside"])
            and is_metric(gap.label)
            and tail[0].endswith(f"{tail['aside']}{tail['percent'] or ''})")
            and bool(tail["percent"]) == (unit == "%")
        ):
            into.add(f"{gap.printed}_avg", f"{gap.label}_avg", tail["aside"], unit)

    def _add_slashed(self, gap: Gap, marks: list[str], unit: str | None) -> bool:
        """`train/val loss: 0.3/0.4` and `P/R/F1: 0.5/0.6/0.55`."""
        slashed = _SLASHED.search(gap.label)
        earlier = None if slashed or phase_in(gap.label) else _SLASHED.search(self._text, 0, _REACH)
        if earlier and all(name.strip().lower() in PHASES for name in earlier[0].split("/")):
            gap, slashed = gap._replace(label=f"{earlier[0]} {gap.label}"), earlier  # `train/val: loss 0.3/0.4`
        names = slashed[0].split("/") if slashed else []
        if not slashed or len(names) != len(marks):
            return False
        for name, mark in zip(names, marks, strict=True):
            label = gap.label.replace(slashed[0], name.strip())
            self._into.add(label, label, mark, unit)
        return True

    def _read_end(self, rest: str) -> None:
        into = self._into
        if len(self._unlabelled) > 1 and into.epoch is None:
            into.count("epoch", self._unlabelled.pop(0)[0])
        if self._unlabelled:
            into.count("position", *self._unlabelled[0])
        if not into.fields:
            into.note(rest)
        elif (ending := _PHASE_AT_END.fullmatch(rest[:40])) and not any(field.phase for field in into.fields):
            for field in into.fields:
                field.phase = None if is_incidental(field.label) else PHASES.get(ending[1].lower())
