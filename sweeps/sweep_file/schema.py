"""The sweep file, as it is written."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, TypeAdapter, ValidationError

from sweeps.core.errors import SpecError, did_you_mean
from sweeps.definition.validation import ValidationErrors, explain, shown
from sweeps.sweep_file.entries import ParameterEntry, to_parameter
from sweeps.sweep_file.sections import NUMBER, Expression, Section, Text, Texts, as_list, as_number, as_text
from sweeps.sweep_file.units import parse_duration, parse_size

MAX_NAME_BYTES = 120
LR_RULES = {"linear": 1.0, "sqrt": 0.5, "none": 0.0}
SamplerKind = Literal["auto", "tpe", "random", "qmc", "grid"]
PrunerKind = Literal["none", "auto", "median", "asha", "hyperband"]
Scalar = str | float | bool


def _checked_by(check: Callable[[Any], Any], **schema: Any) -> BeforeValidator:
    """Validates a value and leaves it as it was written."""

    def validate(value: Any) -> Any:
        check(value)
        return value

    return BeforeValidator(validate, **schema)


def checked_name(name: str) -> str:
    if not re.fullmatch(r'[^\s.\-/\\:*?"<>|\x00-\x1f][^/\\:*?"<>|\x00-\x1f]*(?<!\s)', name):
        raise SpecError(f"{shown(name)} cannot name a folder; use letters, digits, - and _, as in lr-scaling")
    if len(name.encode(errors="replace")) > MAX_NAME_BYTES:
        raise SpecError(f"{shown(name)} is too long for a folder's name; keep it to {MAX_NAME_BYTES} bytes")
    return name


def _aggregate(how: str) -> str:
    if not re.fullmatch(r"last|best|mean_of_last_[1-9][0-9]{0,8}", how):
        hint = did_you_mean(how, ["last", "best", "mean_of_last_3"])
        raise SpecError(f"must be last, best or mean_of_last_N with N from 1, not {shown(how)}.{hint}")
    return how


def _regex(text: str) -> str:
    try:
        groups = re.compile(text).groupindex
    except (re.error, OverflowError, RecursionError) as error:
        raise SpecError(f"{shown(text)} is not a Python regular expression: {error}") from None
    if not groups:
        raise SpecError(rf"{shown(text)} has no named group; name the number, as in score (?P<score>\S+)")
    return text


def _lr_rule(rule: Any) -> str | float:
    if isinstance(rule, str) and rule in ("auto", *LR_RULES):
        return rule
    try:
        exponent = float(as_number(rule))
    except SpecError:
        hint = did_you_mean(str(rule), ["auto", *LR_RULES])
        raise SpecError(f"must be auto, linear, sqrt, none or an exponent, not {shown(rule)}.{hint}") from None
    if abs(exponent) > 4:
        raise SpecError(f"{rule} is no likely exponent: linear scaling is 1, and square-root scaling 0.5")
    return exponent


def _variable(name: str) -> str:
    if not name or "=" in name:
        raise SpecError(f"{shown(name)} cannot name an environment variable; write NAME: value")
    return name


class Formula(Section):
    expr: Expression
    """Arithmetic over the parameters."""


def _amount(value: Any) -> Any:
    if isinstance(value, Mapping | Formula):
        return Formula.model_validate(value)
    try:
        return as_number(value)
    except SpecError as error:
        raise SpecError(f"{error}; an expression is written {{expr: batch_size // 128}}") from None


def _words(command: Any) -> Any:
    if isinstance(command, str):
        return as_text(command)
    if not isinstance(command, list | tuple):
        raise SpecError(f"must be text or a list of words, not {shown(command)}; quote a command that holds ': '")
    words = [as_text(word) for word in command]
    for index, word in enumerate(words):
        if not isinstance(word, str):
            raise ValidationErrors(((index,), f"must be one word, not {shown(word)}; put quotes round it"))
    return words


Duration = Annotated[str, _checked_by(parse_duration)]
Size = Annotated[str, _checked_by(parse_size)]
Words = Annotated[str | list[str], BeforeValidator(_words, json_schema_input_type=str | list[Scalar])]
Count = Annotated[int, Field(ge=0), NUMBER]
PositiveCount = Annotated[int, Field(ge=1), NUMBER]
Positive = Annotated[float, Field(gt=0), NUMBER]
Amount = Annotated[int | float | Formula, BeforeValidator(_amount)]
WrittenParameter = Annotated[
    Any, _checked_by(to_parameter, json_schema_input_type=ParameterEntry | list[Any] | Scalar | None)
]


class ObjectiveSection(Section):
    advice = {
        "name": "Did you mean 'metric'?",
        "direction": "Did you mean 'goal'?",
        "mode": "Did you mean 'goal'?",
    }

    metric: Annotated[str, Field(min_length=1), BeforeValidator(as_text)]
    """A series' name, or its label as the trainer prints it."""
    goal: Literal["minimize", "maximize"]
    aggregate: Annotated[str, AfterValidator(_aggregate)] = "last"
    """last, best or mean_of_last_N."""


class BudgetSection(Section):
    trials: PositiveCount | None = None
    time: Duration | None = None
    """Such as 12h."""
    gpu_hours: Positive | None = None
    patience: PositiveCount | None = None
    """A group ends after this many trials in a row that gain nothing beyond the noise."""


class ResourcesSection(Section):
    gpus: Amount | None = None
    """Per node of a trial; a fraction shares a device. Default: one where the cluster has any."""
    cpus: Amount | None = None
    """Per node of a trial."""
    nodes: Amount = 1
    custom: dict[Text, Positive] = {}
    """Ray's custom resources, per node of a trial."""
    accelerator: Text | None = None
    """Ray's accelerator type, such as A100."""


class SamplerSection(Section):
    shorthand = "kind"

    kind: SamplerKind = "auto"
    seed: Annotated[int, Field(ge=0, lt=2**32), NUMBER] | None = None


class PrunerSection(Section):
    shorthand = "kind"

    kind: PrunerKind = "auto"
    grace: Annotated[float, Field(ge=0), NUMBER] | None = None
    """Epochs before which no trial is stopped."""


class RolesSection(Section):
    lr: Text | None = None
    batch_size: Text | None = None
    warmup: Text | None = None
    amp: Text | None = None


class PatternSection(Section):
    advice = {"pattern": "Did you mean 'regex'?"}
    shorthand = "regex"

    regex: Annotated[str, AfterValidator(_regex)]
    """Each named group is a series."""
    after: Text | None = None
    """Apply it only once this text has been printed."""


class MetricsSection(Section):
    files: Texts = []
    """Logs, CSV, JSON Lines or TensorBoard files; globs and placeholders are allowed."""
    patterns: Annotated[
        list[PatternSection],
        BeforeValidator(as_list, json_schema_input_type=str | PatternSection | list[str | PatternSection]),
    ] = []
    wandb: bool = False
    """Run the trainer's wandb offline, and read what it hands to wandb.log."""


class DiskSection(Section):
    keep_best: Count | None = None
    """Keep bulky files only in this many best trial folders of each group."""
    bulky: Size | None = None
    """The size from which a file is bulky. Default: 1MB."""
    min_free: Size | None = None
    """No trial starts with less free space than this. Default: 200MB, or 5% of a smaller disk."""


class RunOffSection(Section):
    top: PositiveCount = 3
    """How many of each group's best settings run again."""
    runs: PositiveCount = 3
    """Fresh runs of each."""


class ResumeSection(Section):
    advice = {"flag": "Did you mean 'args'?", "path": "Did you mean 'checkpoint'?"}

    args: Words | None = None
    """Words added to the command only when it continues."""
    checkpoint: Text | None = None
    """A glob in the trial's folder, whose newest whole match is ${sweep.checkpoint}."""
    grace: Duration = "30s"
    """The time to save, from TERM to KILL."""


def _one_of(kinds: Mapping[Any, Any], otherwise: Any, written: Any) -> PlainValidator:
    """A union that goes by the value's type, so that an error speaks of one form alone."""
    adapters = {kind: TypeAdapter(form) for kind, form in {**kinds, object: otherwise}.items()}

    def validate(value: Any) -> Any:
        return next(adapter for kind, adapter in adapters.items() if isinstance(value, kind)).validate_python(value)

    return PlainValidator(validate, json_schema_input_type=written)


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except (LookupError, UnicodeError):
        raise SpecError(f"{shown(name)} is no text encoding that Python knows; try utf-8, gbk or cp1252") from None
    return name


def _also_written_as(kind: Any) -> BeforeValidator:
    return BeforeValidator(lambda value: value, json_schema_input_type=kind)


class Spec(Section):
    """A sweep: what to run, what to vary and what to score."""

    advice = {
        "parameters": "Did you mean 'space'?",
        "params": "Did you mean 'space'?",
        "search_space": "Did you mean 'space'?",
        "method": "Did you mean 'sampler'?",
        "program": "Did you mean 'command'?",
        "config": "Did you mean 'variants'?",
        "parallel": "That is an option of the command: sweep run FILE --parallel N.",
        **dict.fromkeys(("metric", "goal"), "It belongs in objective: {metric: val_loss, goal: minimize}."),
        **dict.fromkeys(("trials", "n_trials", "num_samples", "time"), "Write budget: {trials: 40, time: 12h}."),
        **dict.fromkeys(("gpus", "cpus", "nodes"), "It belongs in resources: {gpus: 1, cpus: 4}."),
        "seed": "It belongs in sampler: {kind: auto, seed: 1}.",
    }

    command: Words
    """The training command, with placeholders. No shell runs it."""
    objective: Annotated[
        Any,
        _one_of(
            {(list, tuple): Annotated[list[ObjectiveSection], Field(min_length=1)]},
            ObjectiveSection,
            ObjectiveSection | list[ObjectiveSection],
        ),
    ]
    """What to score. With a list, the answer is a front."""
    require: Annotated[list[Expression], BeforeValidator(as_list, json_schema_input_type=str | list[str])] = []
    """Expressions over a trial's metrics, seconds and peak_gpu_memory_mb that a winner satisfies."""
    name: Annotated[Text, AfterValidator(checked_name)] | None = None
    """The study and its results folder. Default: the file's stem."""
    workdir: Text | None = None
    """Where the command runs and relative paths start. Default: the sweep file's folder."""
    env: Annotated[dict[Annotated[Text, AfterValidator(_variable)], Text], _also_written_as(dict[str, Scalar])] = {}
    """Extra environment; placeholders are allowed."""
    variants: Texts = []
    """A config file, folder, glob or list of them, from which the space is derived."""
    base: Text | None = None
    """The variant that supplies every unsearched key. Default: the variants' common parent."""
    derive: Texts | None = None
    """Keys or roles to derive. Default: the roles lr, batch_size, warmup and amp."""
    space: dict[Text, WrittenParameter] = {}
    """Parameters that add to or replace the derived ones."""
    constraints: Annotated[list[Expression], BeforeValidator(as_list, json_schema_input_type=str | list[str])] = []
    """Expressions that every trial satisfies."""
    compare: Texts = []
    """Keys or roles; each value gets an equal share of trials and its own answer."""
    roles: RolesSection = RolesSection()
    """Which keys are lr, batch_size, warmup and amp. Default: recognised by name."""
    lr_rule: Annotated[
        str | float,
        PlainValidator(_lr_rule, json_schema_input_type=Literal["auto", "linear", "sqrt", "none"] | float),
    ] = "auto"
    """How the centre of the learning-rate search moves with batch size."""
    budget: BudgetSection = BudgetSection()
    """Totals over all invocations. A finite space needs none."""
    resources: ResourcesSection = ResourcesSection()
    """What a trial occupies."""
    sampler: Annotated[SamplerSection, _also_written_as(SamplerKind | SamplerSection)] = SamplerSection()
    """How the next trial is chosen."""
    pruner: Annotated[PrunerSection, _also_written_as(PrunerKind | PrunerSection)] = PrunerSection(kind="none")
    """How hopeless trials are stopped early."""
    baseline: dict[Text, Any] = {}
    """Your present values of the searched keys. They run first, and the search starts near them."""
    warm_start: Texts = []
    """Earlier sweeps, by name or folder, that the search learns from."""
    seeds: PositiveCount = 1
    """Runs of each setting, with the same seeds for all. Settings rank by their mean."""
    repeats: Annotated[Any, _one_of({(Mapping, RunOffSection): RunOffSection}, Count, Count | RunOffSection)] = 0
    """Fresh runs of each group's winner, or a run-off among its best settings, reserved inside the budget."""
    metrics: MetricsSection = MetricsSection()
    """More sources than the console output."""
    timeout: Duration | None = None
    """The longest that a trial may run."""
    stall_timeout: Duration | None = None
    """The longest that a trial may go without output."""
    retries: Count = 2
    """Reruns after a lost worker or node."""
    on_retry: Literal["restart", "resume"] = "restart"
    """Start a rerun afresh, or with the same folder and variant name."""
    resume: Annotated[Any, _one_of({(bool, str): bool}, ResumeSection, bool | ResumeSection)] = False
    """The trainer can continue from what it left in its folder, so trials may be paused."""
    outputs: Texts = []
    """Paths in workdir that the trainer writes. Each trial gets its own, inside its folder."""
    encoding: Annotated[Text, AfterValidator(_encoding)] | None = None
    """Of a trial's output and metric files. Default: the locale's."""
    on_doubt: Literal["warn", "stop"] = "warn"
    """What to do once the experiment looks broken."""
    notify: Words | None = None
    """A command that gets `status --json` on its stdin when the sweep ends or first has a doubt."""
    slurm: dict[Text, Annotated[Any, _one_of({bool: bool}, Text, Scalar)]] | None = None
    """sbatch options by their long names. With it, each trial is a Slurm job."""
    disk: DiskSection = DiskSection()
    """What to keep, and how much space to leave."""

    def __init__(self, /, **keys: Any) -> None:
        try:
            super().__init__(**keys)
        except ValidationError as error:
            raise explain(error) from None

    @classmethod
    def model_validate(cls, obj: Any, **options: Any) -> "Spec":
        if isinstance(obj, cls):
            obj = {key: getattr(obj, key) for key in cls.model_fields}  # it may have been changed since it was made
        if not isinstance(obj, Mapping):
            raise ValidationErrors(
                ((), f"a sweep is a mapping with keys such as command, space and objective, not {shown(obj)}")
            )
        return cls(**{str(key): value for key, value in obj.items()})


@dataclass(frozen=True)
class Translation:
    """Another tool's file, in our keys."""

    spec: Spec
    extras: dict[str, Any]  # fields of the Sweep that a sweep file has no words for
    target: float | None
    warnings: list[str]


def json_schema() -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Spec.model_json_schema()}
