"""Config files, read within limits and without running anything in them. `text.py` says how to add a format."""

from sweeps.configs.formats.reading import Document, read_document, read_text
from sweeps.configs.formats.writing import dump_yaml

__all__ = ["Document", "dump_yaml", "read_document", "read_text"]
