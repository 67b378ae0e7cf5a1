"""The search space that a project's variants suggest, with the reason for each choice."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast, get_args

from sweeps.configs.collection import Variants
from sweeps.configs.deriving import kinds, learning_rate
from sweeps.configs.deriving.aside import set_aside
from sweeps.configs.deriving.domains import distinct, domain
from sweeps.configs.deriving.learning_rate import LrPoint
from sweeps.configs.deriving.switches import ties
from sweeps.configs.formats.tree import Unknown
from sweeps.configs.loading import load_variants
from sweeps.configs.roles import is_number, key_in_force, recognise_roles, role_by_name
from sweeps.core.errors import SpecError, did_you_mean
from sweeps.definition.space import Choice, Computed, Range
from sweeps.definition.sweep import LrRule, Role

ROLES: tuple[Role, ...] = get_args(Role)
OFFERED = "a hyperparameter: name it in `derive` to search it"


@dataclass
class Derivation:
    variants: list[str]
    base: str | None
    usable: list[str]  # the variants that are not set aside
    varying: dict[str, list[Any]]  # distinct values over all variants
    roles: dict[Role, str]
    space: dict[str, Choice | Range | Computed] = field(default_factory=dict)
    constraints: tuple[str, ...] = ()
    lr_rule: LrRule | None = None
    lr_slide: float = 0
    reasons: dict[str, str] = field(default_factory=dict)  # for each key of the space
    ignored: dict[str, str] = field(default_factory=dict)  # keys, variants and files
    notes: list[str] = field(default_factory=list)

    @property
    def offered(self) -> list[str]:
        return [key for key, reason in self.ignored.items() if reason == OFFERED]

    def to_json(self) -> dict[str, Any]:
        return {
            "variants": self.variants,
            "base": self.base,
            "varying": self.varying,
            "space": {key: _as_in_sweep_file(parameter) for key, parameter in self.space.items()},
            "constraints": list(self.constraints),
            "ignored": self.ignored,
            "offered": self.offered,
            "roles": self.roles,
            "lr_rule": self.lr_rule.model_dump() if self.lr_rule else None,
            "reasons": self.reasons,
            "notes": self.notes,
        }


def derive_paths(*paths: str | Path | Sequence[str | Path], base: str | None = None) -> Derivation:
    """The space derived from config files, folders or globs."""
    flat = [str(path) for given in paths for path in (given if isinstance(given, list | tuple) else [given])]
    return derive(load_variants(flat, Path.cwd()), base)


def derive(
    variants: Variants,
    base: str | None = None,
    keys: Sequence[str] | None = None,
    roles: Mapping[Any, str] | None = None,
    lr_rule: str | float = "auto",
    batch_sizes: Sequence[float] | None = None,
) -> Derivation:
    """`keys` are keys or roles. `batch_sizes` are those that the sweep sets itself, in place of the derived ones."""
    deriver = _Deriver(variants, base, roles or {})
    searched = deriver.default_keys() if keys is None else [deriver.named_key(name) for name in keys]
    deriver.find_rule(lr_rule)
    for key in sorted(searched, key=lambda key: key == deriver.result.roles.get("lr")):  # it needs the batch sizes
        deriver.add_key(key, batch_sizes)
    deriver.result.space = {key: deriver.result.space[key] for key in searched}
    deriver.tie_switches()
    deriver.explain_the_rest()
    deriver.name_the_unknown()
    return deriver.result


class _Deriver:
    def __init__(self, variants: Variants, base: str | None, roles: Mapping[Any, str]) -> None:
        base = variants.default_base if base is None else variants.find(base)
        every = {name: variants.settings(name) for name in variants.names}
        aside = set_aside(every)
        self._usable = {name: values for name, values in every.items() if name not in aside}
        self._base = variants.settings(base) if base else {}
        self._everywhere = _by_key(list(every.values()))
        self._samples = self._everywhere | _by_key([self._base]) | _by_key(list(self._usable.values()))
        known = {
            key: distinct([value for value in values if not isinstance(value, Unknown)])
            for key, values in self._everywhere.items()
        }
        varying = {key: values for key, values in known.items() if len(values) > 1}
        self.result = Derivation(
            variants.names,
            base,
            list(self._usable),
            varying,
            self._roles(roles),
            ignored=variants.skipped | aside,
            notes=variants.notes,
        )
        self._points = sorted(filter(None, map(self._point, self._usable.values())))
        self._base_point = self._point(self._base)
        self._anchor = self._base_point or (self._points[(len(self._points) - 1) // 2] if self._points else None)

    def default_keys(self) -> list[str]:
        """The learning rate and the other roles that vary; all of them where the variants vary none."""
        roles = self.result.roles
        varied = [key for key in roles.values() if len(distinct(self._values(key))) > 1]
        if varied:
            return [key for role, key in roles.items() if key in varied or role == "lr"]
        return [key for role, key in roles.items() if role == "lr" or self._can_search(key, role)]

    def named_key(self, name: str) -> str:
        if name in self.result.roles:
            return self.result.roles[cast(Role, name)]
        if name not in self._samples:
            if name in ROLES:
                raise SpecError(f"derive: no key of the variants looks like {name}. Name it: `roles: {{{name}: KEY}}`.")
            raise SpecError(f"derive: no variant has the key {name!r}.{self._suggest(name)}")
        reason = kinds.never_searched(name, self._samples[name])
        if reason and name not in self.result.roles.values():
            raise SpecError(
                f"derive: {name} is never searched ({reason}). To vary it anyway, list its values under `space`."
            )
        return name

    def add_key(self, key: str, batch_sizes: Sequence[float] | None) -> None:
        role = next((role for role, holder in self.result.roles.items() if holder == key), None)
        if role == "lr":
            self._add_learning_rate(key, batch_sizes)
        else:
            self._add(key, *domain(key, role, self._values(key), self._base or next(iter(self._usable.values()))))

    def find_rule(self, rule: str | float) -> None:
        stated = learning_rate.stated_exponent(rule)
        self.result.lr_rule = learning_rate.fit_rule(self._points, self._base_point) if stated is None else None
        if stated is not None and (anchor := self._anchor):
            self.result.lr_rule = LrRule(exponent=stated, base_lr=anchor.lr, base_batch_size=anchor.batch_size)

    def _add_learning_rate(self, key: str, stated_sizes: Sequence[float] | None) -> None:
        rates = [value for value in self._values(key) if is_number(value) and value > 0]
        if not rates:
            raise SpecError(f"derive: {key} is never a positive number. Give its range under `space`.")
        rule = self.result.lr_rule
        anchor = LrPoint(rule.base_batch_size, rule.base_lr) if rule else self._anchor
        anchor = anchor or LrPoint(1, statistics.median_low(rates))
        usual_size = (self._base_point or anchor).batch_size
        sizes = self._batch_sizes(stated_sizes) or [usual_size]
        # A variant with no batch size of its own runs at the base's.
        unpaired = [values.get(key, 0) for values in (self._base, *self._usable.values()) if not self._point(values)]
        points = [
            *self._points,
            *filter(None, [self._base_point]),
            *(LrPoint(usual_size, lr) for lr in unpaired if lr in rates),
        ]
        slide = rule.exponent if rule else 0
        self.result.lr_slide = slide if len(set(sizes)) > 1 else 0
        held = (
            f"the variants' {min(rates):g} to {max(rates):g}" if len(set(rates)) > 1 else f"its one value, {rates[0]:g}"
        )
        if len(set(sizes)) > 1:
            held += ", and both square-root and linear scaling at each batch size"
        self._add(key, learning_rate.envelope(points, anchor, sizes, slide), f"holds {held}, with room on either side")

    def tie_switches(self) -> None:
        result = self.result
        candidates = [key for key in self._samples if not self._why_not(key)]
        for key, tie in ties(self._usable, list(result.space), candidates).items():
            reason = f"only ever switched together with {tie.leader.key}"
            if key in result.space:
                result.constraints += (tie.constraint,)
                result.reasons[key] += f"; {reason}"
            else:
                self._add(key, Computed(expr=tie.expression), reason)

    def explain_the_rest(self) -> None:
        result = self.result
        for key in dict.fromkeys([*result.roles.values(), *result.varying]):
            if key in result.space:
                continue
            if key in result.roles.values() and key not in result.varying:
                result.ignored[key] = "the same in every variant: name it in `derive` to search around it"
            elif reason := self._why_not(key):
                result.ignored[key] = reason
            elif len(distinct(self._samples[key])) < 2:
                result.ignored[key] = "varies only in variants that are set aside"
            else:
                result.ignored[key] = OFFERED

    def name_the_unknown(self) -> None:
        """A path or a name that is unknown needs no warning."""
        wanted: list[str] = []
        for key, values in self._everywhere.items():
            if unknown := next((value for value in values if isinstance(value, Unknown)), None):
                if key not in self.result.space and key not in self.result.varying:
                    self.result.ignored[key] = "known only when the config runs"
                if role_by_name(key) or (key in self.result.offered and len(wanted) < 5):
                    wanted.append(f"{key} ({unknown[2:-1]})")
        if wanted:
            self.result.notes.append(f"known only when the config runs, so not used here: {', '.join(wanted)}")

    def _roles(self, stated: Mapping[Any, str]) -> dict[Role, str]:
        for role in stated:
            if role not in ROLES:
                raise SpecError(f"roles: {role!r} is not one of {', '.join(ROLES)}.{did_you_mean(role, ROLES)}")
        free = {key: values for key, values in self._samples.items() if key not in stated.values()}
        found = recognise_roles(free)
        if "amp" in found:  # turning fp16 on in a base that has bf16 would give both
            found["amp"] = key_in_force("amp", found["amp"], _by_key([self._base]))
        found |= stated
        return {role: found[role] for role in ROLES if role in found}

    def _values(self, key: str) -> list[Any]:
        """The usable variants' values, the base's too."""
        if key not in self._samples:
            raise SpecError(f"roles: no variant has the key {key!r}.{self._suggest(key)}")
        values = self._samples[key] + ([self._base[key]] if key in self._base else [])
        if all(value is True for value in values) and any(key not in other for other in self._usable.values()):
            return [False, *values]  # a switch that the other variants leave out
        if key == self.result.roles.get("batch_size"):
            return [value for value in values if is_number(value) and value > 0] or values
        return [value for value in values if not _is_unresolved(value)] or values

    def _point(self, values: Mapping[str, Any]) -> LrPoint | None:
        roles = self.result.roles
        pair = [values.get(roles.get("batch_size", ""), 0), values.get(roles.get("lr", ""), 0)]
        return LrPoint(*pair) if all(is_number(value) and value > 0 for value in pair) else None

    def _batch_sizes(self, stated: Sequence[float] | None) -> list[float]:
        derived = self.result.space.get(self.result.roles.get("batch_size", ""))
        sizes = stated or (derived.choices if isinstance(derived, Choice) else ())
        return [size for size in sizes if is_number(size) and size > 0]

    def _can_search(self, key: str, role: Role) -> bool:
        try:
            domain(key, role, self._values(key), self._base)
        except SpecError:
            return False
        return True

    def _why_not(self, key: str) -> str | None:
        return kinds.never_searched(key, self._samples[key]) or kinds.not_a_training_choice(key)

    def _add(self, key: str, parameter: Choice | Range | Computed, reason: str) -> None:
        missing = bool(self._base) and key not in self._base
        self.result.space[key] = parameter.model_copy(update={"new": True}) if missing else parameter
        self.result.reasons[key] = reason

    def _suggest(self, name: str) -> str:
        endings = [key for key in self._samples if key.lower().endswith(f".{name.lower()}")]
        return f" Did you mean {endings[0]!r}?" if endings else did_you_mean(name, [*self._samples, *ROLES])


def _by_key(settings: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    samples: dict[str, list[Any]] = {}
    for values in settings:
        for key, value in values.items():
            samples.setdefault(key, []).append(value)
    return samples


def _is_unresolved(value: Any) -> bool:
    return isinstance(value, str) and ("${" in value or value == "???")


def _as_in_sweep_file(parameter: Choice | Range | Computed) -> Any:
    written = parameter.model_dump(mode="json", exclude_defaults=True, exclude={"kind"})
    return written["choices"] if list(written) == ["choices"] else written
