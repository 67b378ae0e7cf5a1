"""Lines of text -> observations."""

import re
from typing import Any

from sweeps.scraping.catalog import Entry, split_label
from sweeps.scraping.findings import Findings
from sweeps.scraping.health import sign_in
from sweeps.scraping.lines import LineSplitter
from sweeps.scraping.observations import Observation
from sweeps.scraping.patterns import PatternReader

_PAIR = re.compile(
    r"((?:(?:train|valid|val|test) )?[A-Za-z][\w/@]*)['\"]?(?:\s*[:=]\s*|\s+)(-?\d+\.?\d*(?:e[-+]?\d+)?|nan|inf)\b"
)


class Log:
    def __init__(self, findings: Findings, source: str = "") -> None:
        self._findings = findings
        self._streams: dict[int, LineSplitter] = {}
        self._patterns = PatternReader(findings, source)
        self._at: dict[str, Any] = {"epoch": None, "step": None}

    def feed(self, data: bytes, stream: int = 1) -> None:
        self._read(self._streams.setdefault(stream, LineSplitter(self._findings.warn)).feed(data))

    def close(self) -> None:
        for splitter in self._streams.values():
            self._read(splitter.close())

    def _read(self, lines: list[str]) -> None:
        found = self._findings
        for line in lines:
            if sign := sign_in(line):
                found.health.see(sign, line)
                continue
            pairs = {label.lower(): float(value) for label, value in _PAIR.findall(line)}
            self._at |= {key: pairs.pop(key) for key in self._at if key in pairs}
            self._patterns.read(line, **self._at)
            for printed, value in pairs.items():
                phase, label = split_label(printed)
                entry = found.catalog.entries.get("/".join(filter(None, (phase, label))))
                entry = entry or found.catalog.add(Entry("", phase, label, "", line, labels=[printed]))
                if entry and entry.name not in found.catalog.reserved:
                    if loss := found.health.loss(entry, False):
                        loss.see(value)
                    found.observations.append(Observation(entry.name, value, **self._at))
