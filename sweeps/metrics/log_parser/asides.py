"""Stretches of a log whose numbers are no results: echoed source, error reports and a check before training."""

import re

from sweeps.metrics.log_parser.skeleton import restore
from sweeps.metrics.log_parser.templates import Template
from sweeps.metrics.vocabulary import HELD_OUT

_SOURCE_STARTS = re.compile(r"import [\w.]+(?:$|,| as | +#)|from [\w.]+ import |def \w+\(|class \w+[(:]|#!/")
_SOURCE = re.compile(
    r"\s|[#@)\]}]|['\"]{3}|(?:if|elif|else|for|while|with|try|except|finally|assert|del)\b"
    r"(?:.*[:,(\\]\s*(?:#.*)?$| \w+ )"
    r"|[\w.]+\(|[\w.\[\]'\", ]+(?:: [\w.\[\]]+)? [-+*/]?= (?!-?\d+\.\d{2,}%?\s*$)|(?:export )?[A-Z_]+="
)
_LONG_MESSAGE = 6  # words


class Asides:
    def __init__(self) -> None:
        self.kind: str | None = None  # of the one that is open: source, error or rehearsal
        self._rehearsed: set[Template] = set()

    def covers(self, template: Template, numbers: list[str], is_training: bool) -> bool:
        """Whether this line is part of one."""
        says, line = template.says, restore(template.body, numbers)
        if template.is_blank:
            return False
        if not is_training and template.is_rehearsal:
            self.kind = "rehearsal"
            return True
        if not is_training and _SOURCE_STARTS.match(line):
            self.kind = "source"
            return True
        is_measured = any(one.is_measured for one in says.fields)
        if self.kind == "source":
            is_progress = says.is_counted and is_measured and not re.search("[#\"']| = ", line)
            covers = bool(_SOURCE.match(line)) and not (is_progress or template.bar)
        elif self.kind == "error":
            if template.bar or template.shape or template.rows or (says.is_counted and says.fields):
                covers = False
            elif line[:1] in " \t│|" or (not is_measured and len(line.split()) >= _LONG_MESSAGE):
                covers = True
            else:
                self.kind = None if says.fields or template.heading or template.header else self.kind
                return False
        elif self.kind == "rehearsal":
            trains = says.is_counted and not any(one.phase in HELD_OUT for one in says.fields)
            covers = not (template.bar or trains or template in self._rehearsed)
            self._rehearsed |= {template} if says.fields else set()
        else:
            return False
        self.kind = self.kind if covers else None
        return covers
