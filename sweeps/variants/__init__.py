"""The user's configs: read them, derive a space from them, and write a trial's config."""

from sweeps.variants.collection import Variants
from sweeps.variants.deriving.derivation import Derivation, derive, derive_paths
from sweeps.variants.loading import load_variants
from sweeps.variants.rendering import RenderedConfig
from sweeps.variants.roles import recognise_roles

__all__ = ["Derivation", "RenderedConfig", "Variants", "derive", "derive_paths", "load_variants", "recognise_roles"]
