"""The user's configs: read them, derive a space from them, and write a trial's config."""

from sweeps.configs.collection import Variants
from sweeps.configs.deriving.derivation import Derivation, derive, derive_paths
from sweeps.configs.loading import hydra_config_of, load_variants
from sweeps.configs.rendering import RenderedConfig
from sweeps.configs.roles import recognise_roles

__all__ = [
    "Derivation",
    "RenderedConfig",
    "Variants",
    "derive",
    "derive_paths",
    "hydra_config_of",
    "load_variants",
    "recognise_roles",
]
