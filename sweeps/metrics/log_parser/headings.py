"""Lines that say what the lines below them are about."""

import re
from typing import NamedTuple

from sweeps.metrics.log_parser import toolkits
from sweeps.metrics.log_parser.skeleton import OPAQUE, STAMP, WHOLE
from sweeps.metrics.vocabulary import FILLER_WORDS, PHASES, STOP_WORDS, is_counter_word, phase_in, word_set, words

_STARTING = word_set("start starting started starts model begin beginning running run resuming continue loop 开始")
_REPORTING = {"result", "results", "metrics", "performance", "summary", "final", "stats", "report", "scores", "best"}
_ENDING = {"finished", "done", "complete", "completed", "end", "ended"}
_IS_A_VALUE = re.compile(rf"{OPAQUE}|[:=] *{STAMP}|_\w+ *[:=] *\S|\(\{{|[({{\[]\s*$|^  +\w+_\w+: *$")
_SUBJECT = re.compile(r"(?i)\W*(?:\w+ ){0,2}(?:metric|task|dataset|domain|type)(?:: *| (?=[*'\"]))\W?([a-z][\w-]*)\W*")
_NUMBERED = re.compile(rf"\s*\w+(?: (?:set|data|samples|examples|images))?:? +{WHOLE}\s*")
_CHORES = re.compile(
    r"(?:load|download|prepar|build|creat|sav|read|process|pars|generat|skip|us|split|sanity|init|tokeniz|map|cach)"
    r"(?:e|ed|ing)?|files?|size|has|have|contains|shape|no|not|will|without|every|path|dir|config\w*|arg\w*|param\w*|loader"
    r"|.*(?:加载|配置|保存|参数).*|[\u4e00-\u9fff]{5,}"
)


class Heading(NamedTuple):
    phase: str | None
    title: str = ""  # what tells it from other headings of its phase
    is_weak: bool = False  # a bar's title: what follows a validation bar may sum up the whole epoch
    is_numbered: bool = False  # `test 2000`, which may be the size of a split
    is_subject: bool = False  # `Task: parsing`: its title outlasts the chores that are announced below it


RECAP = Heading(None, "best", True)  # `Best iteration:`, before a line from earlier on


def as_heading(text: str, of_bar: bool) -> Heading | None:
    said = [word for word in words(text) if not word.isdigit()]
    if "best" in said and len(said) <= 8 and text.rstrip().endswith(":") and not phase_in(text):
        return RECAP
    if subject := _SUBJECT.fullmatch(text):
        return Heading(PHASES.get(subject[1].lower()), subject[1].lower(), True, is_subject=True)
    if toolkits.find("final", text):
        return Heading(None, "final", True, is_subject=True)
    if not said or len(said) > 8 or _IS_A_VALUE.search(text) or any(map(_CHORES.fullmatch, said)):
        return None
    phases = {PHASES[word] for word in said if word in PHASES}
    phases -= {"eval"} if len(phases) > 1 else set()
    known = STOP_WORDS | FILLER_WORDS | _STARTING | _REPORTING | _ENDING
    others = [word for word in said if word not in known and word not in PHASES and not is_counter_word(word)]
    looks_like_title = not of_bar and bool(re.search(r"[:：]\s*$|^\s*[-=*#]{2}|(?:\.\.\.|…)\s*$", text))
    title = "_".join([word for word in said if word in ("final", "best")] + others[:2])
    if len(phases) != 1 or len(others) > 1 + looks_like_title:
        return Heading(None, title, True) if looks_like_title and title and not phases else None
    (phase,) = phases
    if not _ENDING.isdisjoint(said) and phase != "train":
        return None  # its results may follow
    is_whole_run = phase == "train" and not (_STARTING | _ENDING).isdisjoint(said)
    return Heading(phase, "", True) if is_whole_run else Heading(phase, title, of_bar, bool(_NUMBERED.fullmatch(text)))
