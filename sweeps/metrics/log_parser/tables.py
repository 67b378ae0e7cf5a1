"""Tables: a header that names the columns, then rows of numbers."""

import re
from dataclasses import dataclass

from sweeps.metrics.log_parser.mappings import read_pairs
from sweeps.metrics.log_parser.skeleton import ANY, DECIMAL, MARK, MARKS, OPAQUE, STAMP, WHOLE, is_decimal, restore
from sweeps.metrics.log_parser.statement import Statement
from sweeps.metrics.vocabulary import PHASES, STOP_WORDS, counter_kind, is_incidental, is_metric, phase_in, words

_BORDERS = "|│┃║"
_BORDER = re.compile(f"[{_BORDERS}]")
RULE = re.compile(r"[\s|+:=_*~#\u2500-\u257f-]{3,}")
_BRACKETED = re.compile(r"\[[^\[\]]*\]")
_WIDE_GAP = re.compile(r"\s*\t\s*|\s{2,}")
_SIGN = r"[*\u2190-\u21ff\u2600-\u27bf\u2b50\ufe0f\U0001f000-\U0001faff]"  # arrows, stars and ticks
_REMARK = re.compile(
    rf"(?i)(?<=[ {_BORDERS}{MARKS}%])(?:[(\[](?:[a-z]|{_SIGN})[^()\[\]]{{0,40}}[)\]]"
    rf"|(?:{_SIGN}|<-|->|(?:new )?best\b|saved\b|improved\b)[^{_BORDERS}{MARKS}]*?(?= *(?:$|[{_BORDERS}])| +{ANY}))"
)
_VALUE = re.compile(
    rf"(?:{ANY}(?: ?/ ?{ANY})? ?(?:%|[A-Za-z]{{1,3}})?(?: ?(?:±|\+-|\+/-) ?{ANY}| ?\({ANY}%?\))?"
    rf"|{STAMP}+|{OPAQUE})[ *:]*"
    rf"|\[[\s,.{MARKS}]+\]"
    r"|-*|N/A|n/a|None|No log|True|False|[*+…]"
)
_LOOSE_UNIT = re.compile(rf"(?<={ANY}) +(?=(?:m?s|secs?|min|[MG]i?B|%)(?:\s|$))")
_CLIPPED_BAR = re.compile(rf"(?<=  {ANY}): +{WHOLE}%?(?:\|[^|\w]*)?$")  # all that fitted of it
_HEADER_CELL = re.compile(rf"[^{STAMP}{OPAQUE}=]*")
_TITLE_COLUMNS = ("class", "label", "category", "name", "model", "dataset", "split")

Cells = tuple[str, ...]


@dataclass(frozen=True)
class Header:
    readings: tuple[Cells, ...]  # the ways to split it, the likeliest first
    line: str


def _splits(text: str) -> list[Cells]:
    text = text.strip().removesuffix(":")
    if _BORDER.search(text):
        inner = text[text[0] in _BORDERS : len(text) - (text[-1] in _BORDERS)]
        return [tuple(cell.strip() for cell in _BORDER.split(inner))]
    if "," in _BRACKETED.sub("", text) and ":" not in text:
        return [tuple(cell.strip() for cell in text.split(","))]
    return list(dict.fromkeys([tuple(_WIDE_GAP.split(text)), tuple(text.split())]))


def _join_phases(cells: Cells) -> Cells:
    """`Epoch Training Loss Validation Loss` has three columns."""
    joined: list[str] = []
    for cell in cells:
        if joined and joined[-1].lower() in PHASES and cell.lower() not in PHASES:
            joined[-1] += f" {cell}"
        else:
            joined.append(cell)
    return tuple(joined)


def as_header(text: str) -> tuple[Cells, ...]:
    """The ways to read this line as a header, if any."""
    if len(text) > 1000 or re.search(rf"\w ?: |(?<![@\w]){DECIMAL}|^\W*{WHOLE}", text):
        return ()
    splits = _splits(text)
    if MARK.search(text) and not (_BORDER.search(text) or _WIDE_GAP.search(text.strip())):
        return ()
    if len(splits[0]) == 1 and not STOP_WORDS.isdisjoint(words(text)):
        return ()
    if len(splits[0]) == 1 or ", " in text:
        known = [
            cell
            for cell in splits[-1]
            if is_metric(cell) or counter_kind(cell) or phase_in(cell) or is_incidental(cell)
        ]
        if 2 * len(known) <= len(splits[-1]):
            return ()  # a sentence
    splits.append(_join_phases(splits[-1]))
    return tuple(
        cells
        for cells in dict.fromkeys(splits)
        if len(cells) > 1
        and all(_HEADER_CELL.fullmatch(cell) and not MARK.fullmatch(cell) and len(cell) < 40 for cell in cells)
        and (
            any(is_metric(cell) or counter_kind(cell) for cell in cells)
            or sum(cell.lower() in PHASES for cell in cells) > 1
        )
    )


def as_row(text: str) -> Cells:
    """The cells of a line that is all values, but for a title or a phase."""
    if len(text) < 1000 and (first := MARK.search(text)):  # `1.5  s  <- best`
        text = text[: first.start()] + _REMARK.sub("", _LOOSE_UNIT.sub("", text[first.start() :]))
    for cells in _splits(_CLIPPED_BAR.sub("", text)):
        wordy = [cell for cell in cells if not _VALUE.fullmatch(cell)]
        numbers = sum(bool(MARK.match(cell)) for cell in cells)
        if (
            len(cells) < 2
            or not numbers
            or any(re.search(rf"[:=]|(?<!\w ){ANY}|{DECIMAL}|^\W+$", cell) for cell in wordy)
        ):
            continue
        if (
            wordy
            and not _BORDER.search(text)
            and (counter_kind(wordy[0]) or (len(cells) == 2 and not _WIDE_GAP.search(text.strip())))
        ):
            continue  # `Epoch 3/10`, `loss 0.3`
        if len(wordy) <= 1 or (
            len(wordy) <= 3 and (_BORDER.search(text) or wordy == list(cells[: len(wordy)])) and numbers >= 2
        ):
            return cells
    return ()


def with_spaced_commas(body: str, numbers: list[str]) -> str | None:
    """Under a header with commas, `2,345.6` is two cells."""
    if " " in body or not any("," in number for number in numbers) or not re.fullmatch(rf"[\w,.{MARKS}-]+", body):
        return None
    return restore(body, numbers).replace(",", ", ")


def boxed_pair(text: str) -> Cells:
    """The cells of `| loss | 0.3 |`."""
    cells = _splits(text)[0] if _BORDER.match(text.lstrip()) else ()
    return cells if len(cells) == 2 and re.match(r"[^\W\d]", cells[0]) else ()


def columns_for(header: Header, cells: Cells, line: str | None) -> Cells | None:
    """The column of each cell. Given the `line`, a row with blank cells is matched by where its cells stand."""
    titled = not MARK.match(cells[0])
    # An indented header may leave the titles' column unnamed, unless its first name plainly is that column's.
    has_title_column = header.readings[0][0].lower() in _TITLE_COLUMNS
    for columns in header.readings:
        if len(columns) == len(cells) or (len(columns) > len(cells) and cells[-1] == "…"):
            return columns[: len(cells)]
        if len(columns) == len(cells) - 1 and not has_title_column:
            if titled:
                return ("", *columns)
            if header.line.startswith("    ") and is_metric(columns[0]) and not is_decimal(cells[0][0]):
                return ("class", *columns)
    if line is None or len(cells) >= len(header.readings[0]):
        return None
    names, spans = ([*re.finditer(r"\S+(?: \S+)*", text.expandtabs())] for text in (header.line, line))
    above = [[name[0] for name in names if name.start() < span.end() and span.start() < name.end()] for span in spans]
    if len(above) != len(cells) or any(len(over) != 1 for over in above[titled:]):
        return None
    return tuple(over[0] if over else "" for over in above)


def read_row(columns: Cells, cells: Cells) -> Statement:
    row = Statement()
    titles = [cell for cell in cells if not _VALUE.fullmatch(cell)]
    title = " ".join(titles)
    pairs = [(column, cell.rstrip(" *:")) for column, cell in zip(columns, cells, strict=True) if cell not in titles]
    if not title and columns[0].lower() in ("class", "label", "category") and not is_decimal(cells[0][:1] or " "):
        row.part = "class" + pairs.pop(0)[1]
    if is_metric(title) and len(cells) == 2 and not phase_in(columns[1]):
        pairs = [(title, cell) for _, cell in pairs]
    elif is_metric(title) and not any(map(is_metric, columns[1:])):
        pairs = [(f"{column} {title}" if phase_in(column) else f"{title} {column}", cell) for column, cell in pairs]
    elif is_metric(title) and len(decimals := [cell for _, cell in pairs if is_decimal(cell[:1] or " ")]) == 1:
        pairs = [(title, decimals[0])]  # `accuracy`, under the column of another metric
    elif title:
        row.phase = phase_in(title)
        row.part = "_".join(word for word in re.split(r"\s+", title.lower()) if word not in (*PHASES, "all"))
    read_pairs(pairs, row)
    return row
