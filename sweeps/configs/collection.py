"""A project's variants, by name."""

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from sweeps.configs.config import Config
from sweeps.configs.rendering import RenderedConfig, render
from sweeps.configs.snippets import snippet
from sweeps.core.errors import SpecError, did_you_mean


class Variants:
    def __init__(
        self, variants: dict[str, Config], parents: dict[str, Config], skipped: dict[str, str], selected: Config | None
    ) -> None:
        self._selected = selected  # by the user's command
        self.names = list(variants)
        self.skipped = skipped  # files that are no variants, and why
        self._variants = variants
        self._configs = parents | variants  # a parent can be the base too

    def find(self, name: str) -> str:
        """The variant or parent meant by a name, or by the end of its file's path."""
        if name in self._configs:
            return name
        ending = os.sep + os.path.normpath(name).lstrip("./")
        matches = [
            known
            for known, config in self._configs.items()
            if not config.section and any(str(p).endswith(ending) for p in (config.path, config.path.with_suffix("")))
        ]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise SpecError(f"{name!r} could be any of the variants {', '.join(matches)}. Name one of them.")
        listed = ", ".join(self.names[:20]) + (", ..." if len(self.names) > 20 else "")
        raise SpecError(f"there is no variant {name!r}.{did_you_mean(name, self._configs)} The variants are: {listed}.")

    def settings(self, name: str) -> dict[str, Any]:
        """Every value by its dotted key, parents resolved."""
        return dict(self._config(name).settings)

    def source(self, name: str) -> Path:
        return self._config(name).path

    def is_hydra(self, name: str) -> bool:
        return self._config(name).hydra is not None

    @property
    def notes(self) -> list[str]:
        """The parents that could not be read."""
        return list(dict.fromkeys(note for config in self._variants.values() for note in config.notes))

    @cached_property
    def default_base(self) -> str | None:
        """What the command selects, the only variant, or the nearest parent of them all unless that is a fragment."""
        if self._selected:
            return next(name for name, config in self._configs.items() if config is self._selected)
        configs = list(self._variants.values())
        if len(configs) == 1:
            return self.names[0]
        lines = [{member.identity for member in (config, *config.ancestors)} for config in configs]
        common = set.intersection(*lines)
        shared_keys = set.intersection(*(set(config.settings) for config in configs))
        for name, config in self._configs.items():
            covers = common <= {member.identity for member in (config, *config.ancestors)}
            whole = 2 * len(shared_keys & config.settings.keys()) >= len(shared_keys)
            if config.identity in common and covers and whole:
                return name
        return None

    def render(self, base: str, values: Mapping[str, Any], variant: str, in_place: bool = False) -> RenderedConfig:
        """The base's config with the values in it, as the file `variant` or as that section of one.

        With `in_place`, the base's own section gets the values too.
        """
        return render(self._config(base), values, variant, in_place)

    def sections_beside(self, base: str) -> list[str]:
        """The sections of the base's file, its own first; none where the base is a whole file."""
        own = self._config(base)
        beside = (config for config in (own, *self._configs.values()) if config.section and config.path == own.path)
        if own.listed_as:
            return []
        return list(dict.fromkeys(str(config.section[-1]) for config in beside))

    def snippet(self, base: str, values: Mapping[str, Any], variant: str) -> str:
        """A short variant for the user to paste into their own configs."""
        config = self._config(base)
        heirs = (other for other in (config, *self._variants.values()) if other.parent_key is not None)
        return snippet(config, values, variant, like=next(heirs, None))

    def _config(self, name: str) -> Config:
        return self._configs[self.find(name)]
