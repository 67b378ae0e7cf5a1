"""A W&B sweep file, translated with the meaning that it has there."""

import re
from collections.abc import Mapping
from typing import Any

from sweeps.core.errors import SpecError, did_you_mean
from sweeps.definition.sweep import PrunerSettings
from sweeps.definition.validation import ValidationErrors, at, shown
from sweeps.jobs.placeholders import ALL_PARAMETERS, WANDB_WORDS, escape, escape_all_but_own, whole_placeholder
from sweeps.jobs.program import NO_PROGRAM
from sweeps.sweep_file.schema import MAX_NAME_BYTES, Spec, Translation
from sweeps.sweep_file.sections import as_number
from sweeps.sweep_file.wandb.parameters import translate_parameters

SAMPLERS = {"grid": "grid", "random": "random", "bayes": "auto"}
DEFAULT_COMMAND = ["${env}", "${interpreter}", "${program}", "${args}"]
MAX_BANDS = 100
_LABELS = ("project", "entity")
_KEYS = ("method", "program", "command", "metric", "parameters", "early_terminate", "run_cap", "name", "description")
_OURS_ALONE = ("space", "variants")


def is_wandb(data: Any) -> bool:
    if not isinstance(data, Mapping) or any(key in data for key in _OURS_ALONE):
        return False
    return "method" in data or ("objective" not in data and ("program" in data or "parameters" in data))


def translate(data: Mapping[str, Any]) -> Translation:
    warnings: list[str] = []
    method = _method(data)
    space, nested = translate_parameters(data.get("parameters"), method == "grid", warnings)
    keys: dict[str, Any] = {"command": _command(data, warnings), "space": space, "sampler": SAMPLERS[method]}
    extras: dict[str, Any] = {"wandb": True, "nested": nested}
    target = None
    if "objective" not in data:
        keys["objective"], target = _objective(data, warnings)
    if data.get("early_terminate") is not None and "pruner" not in data:
        extras["pruner"] = _pruner(data["early_terminate"], warnings)
    if data.get("name") is not None:
        name = re.sub(r"[^\w.-]+", "-", str(data["name"])).encode()[:MAX_NAME_BYTES].decode(errors="ignore")
        keys["name"] = name.strip(".-") or None
    keys |= {key: value for key, value in data.items() if key in Spec.model_fields and key not in _KEYS}
    spec = Spec.model_validate(keys)
    if data.get("run_cap") is not None and spec.budget.trials is None:
        spec.budget = spec.budget.model_copy(update={"trials": _whole(data["run_cap"], "run_cap")})
    if labels := {key: str(data[key]) for key in _LABELS if data.get(key)}:
        extras["wandb_labels"] = labels
        warnings.append(f"{' and '.join(labels)}: only the program is told, since nothing is sent to W&B")
    _name_the_rest(data, (*_KEYS, *_LABELS, *Spec.model_fields), "", warnings)
    return Translation(spec, extras, target, warnings)


def _name_the_rest(section: Mapping[str, Any], known: tuple[str, ...], prefix: str, warnings: list[str]) -> None:
    for key in section:
        if key not in known:
            warnings.append(f"{prefix}{key}: cannot be honoured, and has no effect.{did_you_mean(str(key), known)}")


def _method(data: Mapping[str, Any]) -> str:
    method = data.get("method")
    if method is None:
        cause = "a W&B file needs one: grid, random or bayes. A sweep file of our own has space and objective"
        raise ValidationErrors((("method",), cause))
    if not isinstance(method, str) or method not in SAMPLERS:
        hint = (
            " A custom scheduler runs only on W&B."
            if method == "custom"
            else did_you_mean(str(method).lower(), SAMPLERS)
        )
        raise ValidationErrors((("method",), f"must be grid, random or bayes, not {shown(method)}.{hint}"))
    return method


def _command(data: Mapping[str, Any], warnings: list[str]) -> list[str]:
    items = data.get("command") or DEFAULT_COMMAND
    if not isinstance(items, list):
        raise ValidationErrors((("command",), f"in a W&B file it is a list with one word an item, not {shown(items)}"))
    words = []
    for item in map(str, items):
        macro = whole_placeholder(item)
        if macro == "program":
            words.append(escape(str(data.get("program") or NO_PROGRAM)))
        elif macro in WANDB_WORDS:
            words.append(WANDB_WORDS[macro])
        elif macro in ALL_PARAMETERS:
            words.append(item)
        else:
            word = re.sub(r"\$(\$\{envvar:[A-Z0-9_]+\})", r"\1", escape_all_but_own(item))
            if macro is not None and word != item:
                warnings.append(f"command: {item} is no W&B macro, and is dropped as it is there")
                continue
            if "$${" in word:
                warnings.append(f"command: {item} is passed as it stands, since a W&B macro must be a whole item")
            words.append(word)
    return words


def _objective(data: Mapping[str, Any], warnings: list[str]) -> tuple[dict[str, Any], float | None]:
    metric = data.get("metric")
    if metric is None:
        if data["method"] == "bayes" or data.get("early_terminate"):
            raise ValidationErrors((("metric",), "bayes and early_terminate need one, as in metric: {name: val_loss}"))
        warnings.append("metric: none is named, so `loss` is minimized; a trial that reports no loss has no result")
        metric = {"name": "loss"}
    if not isinstance(metric, Mapping) or not metric.get("name"):
        raise ValidationErrors((("metric",), "needs a name, as in metric: {name: val_loss, goal: minimize}"))
    goal = metric.get("goal") or "minimize"
    if goal not in ("minimize", "maximize"):
        hint = did_you_mean(str(goal).lower(), ("minimize", "maximize"))
        raise ValidationErrors((("metric", "goal"), f"must be minimize or maximize, not {shown(goal)}.{hint}"))
    if metric.get("impute", "worst") != "worst":
        warnings.append(f"metric.impute: {metric['impute']} cannot be honoured; a failed trial never gets a score")
    _name_the_rest(metric, ("name", "goal", "target", "impute"), "metric.", warnings)
    with at("metric", "target"):
        target = None if metric.get("target") is None else float(as_number(metric["target"]))
    return {"metric": str(metric["name"]), "goal": goal}, target


def _pruner(section: Any, warnings: list[str]) -> PrunerSettings:
    with at("early_terminate"):
        if not isinstance(section, Mapping) or section.get("type") != "hyperband":
            raise SpecError("needs type: hyperband, the only type that there is")
        with at("early_terminate", "eta"):
            if (eta := as_number(section.get("eta", 3))) <= 1:
                raise SpecError(f"must be above 1, not {eta}")
        bands = sorted({int(band) for band in _bands(section, eta) if 1 <= band < 2**53})
        if not bands:
            raise SpecError("every band is below one logged value; raise max_iter or lower eta")
    _name_the_rest(section, ("type", "eta", "min_iter", "max_iter", "s", "strict"), "early_terminate.", warnings)
    return PrunerSettings(kind="bands", bands=tuple(bands), eta=eta, strict=bool(section.get("strict", True)))


def _bands(section: Mapping[str, Any], eta: float) -> list[float]:
    given = {
        key: _whole(section[key], "early_terminate", key) for key in ("min_iter", "max_iter", "s") if key in section
    }
    bands: list[float] = []
    if "max_iter" in given and "s" in given:
        band = float(given["max_iter"])
        for _ in range(min(given["s"], MAX_BANDS)):
            bands.append(band := band / eta)
    elif "min_iter" in given:
        bands.append(float(given["min_iter"]))
        while len(bands) < MAX_BANDS:
            bands.append(bands[-1] * eta)
    else:
        raise SpecError("needs min_iter, or max_iter with s")
    return bands


def _whole(value: Any, *keys: str) -> int:
    with at(*keys):
        if (number := as_number(value)) < 1 or number != int(number):
            raise SpecError(f"must be a whole number from 1, not {shown(value)}")
    return int(number)
