"""A line with its numbers taken out. Lines that differ only in their numbers are analysed once.

In a skeleton each number is one private-use character, whose code says which number of the line it is and whether
it had a decimal point or a negative exponent. The analysis never sees a value, so a value cannot change a name.
"""

import re

from sweeps.metrics.vocabulary import is_counter_word, is_metric

# Digits that belong to a word (`acc1`, `top-5`, `ndcg@10`) are not numbers. The first character is a plain set and
# the lookbehinds follow it, because that lets the engine skip through text.
NUMBER = re.compile(
    r"([-\d](?:(?<![A-Za-z\d_@.^].)|(?<=[Ss]tep\d)|(?<=[Ii]ter\d))"
    r"(?<![A-Za-z]-\d)(?<![A-Za-z]\d\d-\d)(?<![-+)\]]-)(?:(?<=\d)|\d)\d*"
    r"(?:(?=,)(?<!\b0)(?<!\d{4})(?<!\[\d)(?:,\d{3}(?!\d))+)?(?:(\.|[eE]-(?!\d+[eE]))\d+)?(?:[eE][-+]?\d+)?)",
    re.ASCII,
)

_FIRST_WHOLE, _FIRST_DECIMAL = 0xF0000, 0x100000
WHOLE = "[\U000f0000-\U000fffff]"
DECIMAL = "[\U00100000-\U0010ffff]"
ANY = "[\U000f0000-\U0010ffff]"
MARKS = "\U000f0000-\U0010ffff"  # for use inside a set
MARK = re.compile(ANY)
STAMP = "\x01"  # stands for a date or a time of day
OPAQUE = "\x02"  # stands for a path, a version or an address


def slot(mark: str) -> int:
    return ord(mark) & 0xFFFF


def is_decimal(mark: str) -> bool:
    return ord(mark) >= _FIRST_DECIMAL


def _mark(index: int, decimal: bool) -> str:
    return chr((_FIRST_DECIMAL if decimal else _FIRST_WHOLE) + index)


def build(key: tuple[str | None, ...]) -> str:
    """`key` is NUMBER.split(line) without the numbers: text, ".", "e-" or None, text, ..."""
    return "".join(
        _mark(index // 2, bool(part)) if index % 2 else MARK.sub(" ", part or "") for index, part in enumerate(key)
    )


def pattern(key: tuple[str | None, ...], sample: list[str], any_padding: bool) -> re.Pattern[str]:
    """Gives the numbers of a line like the sample, several times faster than NUMBER, which has to search."""
    pieces = []
    for text, point, number in zip(key[::2], key[1::2], sample, strict=False):
        bare = (text or "").rstrip(" ")
        if any_padding and (bare != text or bare.endswith(("(", "["))):
            pieces.append(re.escape(bare) + (" *" if bare.endswith(("(", "[", ":", "=")) else " +"))
        else:
            pieces.append(re.escape(text or ""))
        whole = r"(-?\d+)" if number.isdigit() else r"((?!0,)-?\d+(?:,\d\d\d)*(?:[eE]\+?\d+|))"
        decimal = r"(-?\d+\.\d+(?:[eE][-+]?\d+|))" if point == "." else r"(-?\d+[eE]-\d+)"
        pieces.append(decimal if point else whole)
    return re.compile("".join(pieces) + re.escape(key[-1] or ""), re.ASCII)


def restore(skeleton: str, numbers: list[str]) -> str:
    return MARK.sub(lambda found: numbers[slot(found[0])], skeleton)


_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_CLOCK = rf"(?:{WHOLE}|T\d\d):{WHOLE}(?::{ANY}(?:[,:]{WHOLE})?)?(?: ?[AP]M\b|Z\b|[-+]{WHOLE}:{WHOLE}| UTC)?"
_STAMPS = re.compile(
    rf"(?:\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? )?(?:{WHOLE}[ -])?"
    rf"\b{_MONTH}[ -]+{WHOLE},?(?: {WHOLE})? {_CLOCK}(?: {WHOLE})?"
    rf"|{WHOLE}(?:-{WHOLE}-{WHOLE}|/{WHOLE}/{WHOLE}(?= {_CLOCK}))(?:[ _-]?{_CLOCK})?"
    rf"|\b[IWEF]\d{{3,8}} {_CLOCK}(?: +{WHOLE})?"
    rf"|(?:(?<![^\[(])|(?<=[A-Z\]] ))(?:{WHOLE}[-/]{WHOLE}|{DECIMAL}\.\d+)[ |_-]{WHOLE}:{WHOLE}:{ANY}"
    rf"|(?<![Ee]poch )(?<![Ss]tep )(?<![Ii]ter )(?:{WHOLE} days?, )?{_CLOCK}"
)
_TOKEN = re.compile(r"[^\s,;|'\"()\[\]{}=:]+")
_FILE = re.compile(
    r"^(?:~|\.{1,2})?/[^\s/]+/|^\.{1,2}[/\\]|\w\\+\w|\.(?:py|pth?|ckpt|pkl|h5|hdf5|keras|bin|json|ya?ml|csv|txt|log|tar|gz"
    r"|zip|np[yz]|png|jpe?g|safetensors|params|pdparams|cc|cpp|cu|hpp|model|onnx|wav)\b"
    rf"|{DECIMAL}\.\d|^v\d+\.\d|^{WHOLE}x[\da-f]"
)
_ADDRESS = re.compile(rf"\b(?:https?|s3|gs|file|tcp)://\S+|\b(?:cuda|cpu|mps|xpu|npu):{WHOLE}")
_WRAPPED = re.compile(
    rf"(?:<?\b(?:tf\.)?Tensor[(:][^()]{{0,60}}(?:\([^()]{{0,30}}\)[^()]{{0,60}})?"
    rf"(?:numpy=|, +\[?|value= ?)(?=({ANY})\]?[)>])"
    rf"|\b(?:\w+\.)?(?:\w*[Tt]ensor|\w*[Aa]rray|(?:float|int)\d*)\(\[* ?(?=({ANY})\.?\]*(?:\)|, *\w+=)))"
    rf"(?:[^()>]|\([^()]*\)|(?<=\w)>(?=[,)])){{1,200}}[)>]"
)
_THRESHOLDS = re.compile(rf"(@0?\.50?):(?:\.95|{DECIMAL}(?=[:= ]+{ANY}|\s+[^\W\d].*:$|\s*$(?<=\s)))")  # mAP@0.5:0.95
_COMMA_PAIRS = re.compile(rf"(?:[A-Za-z][\w/@]*,{ANY}(?:,|\s*$)){{2,}}")
_BRACED = re.compile(rf"(?<=[:=]) ?\{{({ANY}(?:/{ANY})?)\}}")
_MARKUP = re.compile(r"</?(?:br|b|p|td|tr)\s*/?>|\*\*|`|\\[nt]")
_NOT_FINITE = re.compile(r"(?i)(?<![\w/.])(?:np\.)?([-+]?(?:nan|inf(?:inity)?))(?:\(ind\))?(?![A-Za-z\d_-])")
_BEFORE_TALK = re.compile(r"(?i)\b(?:of|or|and|with|for|no|has|contains?|found|got|a) $")
_ALARM = re.compile(r"(?i)skipping|stopping|detect|warning|encounter|abort|exiting|occurr|!")
_GLUED = re.compile(r"\b([A-Za-z][A-Za-z_]*?)(?:[-_]|\.{2,})?(\d+(\.\d+(?:e[-+]?\d+)?)?)(?![A-Za-z\d.])")
_SHORT_EPOCH = re.compile(rf"^(\W*)[Ee](?=\d{{1,4}}[ /:|\]].*{DECIMAL})")  # `E12 | loss 0.3`
_PADDED_EPOCH = re.compile(rf"^(\W*)E(?= +{WHOLE}/{WHOLE}.*{DECIMAL})")  # `E 99/500`, and later `E100/500`
_PLUS = re.compile(rf"\+(?={ANY})(?:(?<=[:=|'\"\[].)|(?<=[\w:=| ] .))")  # a sign; in `0.8 +0.1` it is a spread
_BARE_POINT = re.compile(r"(?<=[\s:=])-?\.\d+(?:e[-+]?\d+)?")
_DURATION_PART = re.compile(rf"(?<={ANY}[hms])(\d+(?:\.\d+)?)([hms]+)(?:(\d+(?:\.\d+)?)(?=s))?")


_ID = re.compile(
    r"(?<![\w.])(?:[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}\b"
    r"|(?!\d+(?:e\d{0,2})?\b)(?:0x)?[\da-f]{7,}\b(?!\.\d)"
    r"|(?:(?<=\bid[=:])|(?<=\bid: )|(?<=\bid['\"]: ['\"]))[\w-]{6,}\b(?![.:=@])"
    r"|(?:(?<=_id[=:])|(?<=_id: )|(?<=_id['\"]: ['\"]))(?=\d*[a-z])[\w-]{6,}\b(?![.:=@])"
    r"|[\w-]+\.(?:png|jpe?g|wav|flac|np[yz]|pth?|ckpt)\b)",
    re.ASCII,
)


def mask_ids(line: str) -> str:
    """Hides hashes and the names of samples, which would make each line a kind of its own."""
    return _ID.sub(OPAQUE, line)


def mask_stamps(skeleton: str) -> str:
    """Keeps the length, so that a position in the result is one in the skeleton."""
    return _STAMPS.sub(lambda found: STAMP * len(found[0]), skeleton)


class Simplifier:
    """Hides what is no measurement, unwraps tensors, and marks the numbers that NUMBER left in the text."""

    def __init__(self, numbers_in_line: int) -> None:
        self._first = numbers_in_line
        self.constants: list[str] = []  # to append to each line's numbers

    def simplify(self, text: str) -> str:
        text = _MARKUP.sub(" ", _ADDRESS.sub(OPAQUE, text))
        if re.fullmatch(r"\('.*\)\s*", text):  # a tuple of what print was given, as Python 2 writes it
            text = re.sub(r"', |, '|^\('", " ", text)
        if _COMMA_PAIRS.fullmatch(text):
            text = re.sub(rf",(?={ANY})", "=", text)
        text = _PLUS.sub(" ", _BRACED.sub(r"\1", text))
        text = _THRESHOLDS.sub(r"\1-0.95", text) if "@" in text else text
        text = _TOKEN.sub(lambda token: OPAQUE if _FILE.search(token[0]) else token[0], text)
        text = _NOT_FINITE.sub(self._not_finite, text)
        text = _PADDED_EPOCH.sub(r"\1epoch", text)
        if any(map(str.isdigit, text)):
            text = _SHORT_EPOCH.sub(r"\1epoch", text)
            text = _DURATION_PART.sub(self._duration_part, text)
            text = _BARE_POINT.sub(lambda found: self.constant(found[0], True), _GLUED.sub(self._unglue, text))
        return _WRAPPED.sub(lambda found: found[1] or found[2], text)

    def constant(self, number: str, decimal: bool) -> str:
        self.constants.append(number)
        return _mark(self._first + len(self.constants) - 1, decimal)

    def _not_finite(self, found: re.Match[str]) -> str:
        """`loss is nan, skipping` and `number of nan steps` report no value."""
        before = found.string[max(0, found.start() - 12) : found.start()]
        is_stated = before.rstrip(" '\"[(").endswith((":", "=", "："))
        if not is_stated and (_BEFORE_TALK.search(before) or _ALARM.search(found.string[:300])):
            return found[0]
        return self.constant(found[1], True)

    def _duration_part(self, found: re.Match[str]) -> str:
        return self.constant(found[1], False) + found[2] + (self.constant(found[3], False) if found[3] else "")

    def _unglue(self, found: re.Match[str]) -> str:
        """`Epoch5` and `loss0.31` hold numbers; `acc1` and `mAP0.5: 0.7` do not."""
        word, number, decimal = found.groups()
        is_label = re.match(rf"\s*[:=]?\s*{DECIMAL}|:{ANY}", found.string[found.end() : found.end() + 9])
        if is_metric(word) and not is_label if decimal else is_counter_word(word.lower()):
            return f"{word} {self.constant(number, bool(decimal))}"
        return found[0]
