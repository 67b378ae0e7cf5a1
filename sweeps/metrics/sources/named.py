"""Series whose file names them outright: columns and tags."""

from pathlib import Path

from sweeps.metrics.catalog import SeriesEntry, split_label
from sweeps.metrics.health import Loss
from sweeps.metrics.observations import Observation
from sweeps.metrics.parse_state import ParseState
from sweeps.metrics.vocabulary import PHASES, words


class NamedValues:
    """Files with the same `source` continue each other's series."""

    def __init__(self, state: ParseState, source: Path, example: str) -> None:
        self._state = state
        self._source = str(source)
        self._example = example
        # Keras writes the same tags to train/ and validation/. Not `train.csv`: it holds a whole run.
        self._phase = PHASES.get(source.name.lower()) or PHASES.get(source.parent.name.lower())
        self._known: dict[tuple[str, str], tuple[SeriesEntry | None, Loss | None]] = {}

    def observe(
        self,
        printed: str,
        value: float,
        counters: tuple[float | None, float | None, float | None],
        group: str = "",
    ) -> None:
        """`counters` is epoch, step and seconds. `group` is what tells rows apart: a phase or a data set."""
        if (printed, group) not in self._known:
            entry = self._entry(printed, group)
            loss = self._state.health.loss(entry, per_step=counters[1] is not None) if entry else None
            self._known[printed, group] = entry, loss
        entry, loss = self._known[printed, group]
        if loss:
            loss.see(value)
        if entry:
            self._state.health.metric_lines += 1
            self._state.observations.append(Observation(entry.name, value, *counters))

    def _entry(self, printed: str, group: str) -> SeriesEntry | None:
        catalog = self._state.catalog
        example = f"{self._example} {printed!r}" + (f" of {group!r}" if group else "")
        phase, label = split_label(printed)
        group_phase, part = split_label(group)
        entry = SeriesEntry(
            "", phase or group_phase or self._phase, label, self._source, example, None, [printed], self._state.place
        )
        return (
            catalog.add((self._source, printed, group), entry, "_".join(words(part))) if entry.phase or label else None
        )
