"""`sweep schema`."""

from sweeps.core import strict_json


def schema() -> None:
    """Print the JSON Schema of a sweep file, for an editor's completion and checks."""
    from sweeps.sweep_file.schema import json_schema

    print(strict_json.dumps(json_schema(), indent=2))
