"""The options that a trainer has, by its source or by its `--help`."""

import ast
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sweeps.configs.formats.scalars import unquoted_value
from sweeps.sweep_file.init.command import key_of
from sweeps.sweep_file.init.source import calls, literal, name_of

_TRAINING_ARGUMENTS = {  # what Hugging Face's TrainingArguments adds to a script's own
    "learning_rate": 5e-5,
    "per_device_train_batch_size": 8,
    "output_dir": None,
    "resume_from_checkpoint": None,
    "max_steps": -1,
}
_ENTRY = re.compile(r"^[ │|*]{0,8}(--?[A-Za-z\[].*)$", re.MULTILINE)
_NAME = re.compile(r"(?:^|[,|/] ?|  )(--?)(\[no-?\])?([A-Za-z][\w.-]*)")
_DEFAULT = re.compile(r"""(?i)[(\[ ]default(?:s to| is|:| =|=)\s*['"]?([^\s'"]*?)['"]?(?:[)\];,]|\.?\s|\.?$)""")


@dataclass(frozen=True)
class Option:
    key: str
    names: tuple[str, ...]  # the one to write first; for a variable of the environment, without a hyphen
    default: Any = None
    takes_value: bool = True
    joined: bool = False  # only `--key=value` is read


def declared_options(trees: Sequence[ast.Module]) -> dict[str, Option]:
    """Of argparse, click, absl, HfArgumentParser, tyro, typer, fire, nanoGPT's configurator and `os.environ`."""
    found: dict[str, Option] = {}
    defined = {
        node.name: node for tree in trees for node in tree.body if isinstance(node, ast.ClassDef | ast.FunctionDef)
    }
    for tree in trees:
        for call in calls(tree):
            for option in _declared_by(call, tree, defined):
                found.setdefault(option.key, option)
    return found


def _declared_by(call: ast.Call, tree: ast.Module, defined: dict[str, Any]) -> Iterator[Option]:
    name, texts = name_of(call.func), [text for text in map(literal, call.args) if isinstance(text, str)]
    last, keywords = name.rpartition(".")[2], {keyword.arg: literal(keyword.value) for keyword in call.keywords}
    second = literal(call.args[1]) if len(call.args) > 1 else keywords.get("default")
    if last in ("add_argument", "option") and (names := _long_first([text for text in texts if text[:1] == "-"])):
        is_switch = str(keywords.get("action")).startswith("store_") or keywords.get("is_flag") or "/" in names[0]
        key = keywords["dest"] if keywords.get("dest") and len(names[0]) == 2 else names[0]
        default = keywords.get("default")
        default = unquoted_value(default) if isinstance(default, str) and default else default
        yield Option(key_of(key), names, default, not is_switch)
    elif last.startswith("DEFINE_") and texts:
        yield Option(texts[0], (f"--{texts[0]}",), second, "bool" not in last)
    elif (last == "getenv" or name.endswith("environ.get")) and texts and texts[0].isidentifier():
        yield Option(texts[0], (texts[0],), unquoted_value(second) if isinstance(second, str) else second)
    elif name == "exec" and "configurator" in ast.unparse(call):
        for node in tree.body:
            if isinstance(node, ast.Assign) and node.lineno < call.lineno and isinstance(node.targets[0], ast.Name):
                yield Option(node.targets[0].id, (f"--{node.targets[0].id}",), literal(node.value), joined=True)
    elif last in ("HfArgumentParser", "TrlParser", "Fire") or name in ("tyro.cli", "typer.run"):
        for given in (node for argument in call.args[:1] for node in getattr(argument, "elts", [argument])):
            for key, default in _fields(name_of(given), defined).items():
                spelt = key.replace("_", "-") if name.startswith(("tyro", "typer")) else key
                yield Option(key, (f"--{spelt}",), default, not isinstance(default, bool))


def _fields(name: str, defined: dict[str, Any]) -> dict[str, Any]:
    """A dataclass's fields or a function's parameters, with their defaults."""
    node = defined.get(name)
    if isinstance(node, ast.FunctionDef):
        arguments, defaults = reversed(node.args.args), reversed(node.args.defaults)
        return {argument.arg: _default(value) for argument, value in zip(arguments, defaults, strict=False)}
    if node is None:
        return dict(_TRAINING_ARGUMENTS) if name.endswith("TrainingArguments") else {}
    others = {other: value for other, value in defined.items() if other != name}
    found = {key: value for base in node.bases for key, value in _fields(name_of(base), others).items()}
    fields = (field for field in node.body if isinstance(field, ast.AnnAssign))
    return found | {name_of(field.target): _default(field.value) for field in fields}


def _default(node: ast.expr | None) -> Any:
    if isinstance(node, ast.Call):  # field(default=0.1), or typer.Option(0.1)
        stated = [keyword.value for keyword in node.keywords if keyword.arg == "default"]
        node = next(iter(stated or node.args[: name_of(node.func).endswith("Option")]), None)
    return literal(node)


def options_in_help(text: str) -> dict[str, Option]:
    """An entry starts a line with an option, and runs to the next."""
    text = re.sub(r"\x1b\[[\d;]*m", "", text)
    found = {}
    starts = list(_ENTRY.finditer(text))
    for entry, end in zip(starts, [*(start.start() for start in starts[1:]), len(text)], strict=False):
        head = re.split(r"(?<=[^\s,])  +(?![ -])|:(?: |$)", entry[1].rstrip(" │|"), maxsplit=1)[0]
        spellings = list(_NAME.finditer(head))
        if not (names := _long_first([match[1] + match[3] for match in spellings])):
            continue
        described = textwrap.shorten(re.sub("[│|]", " ", text[entry.start() : end].split("\n\n")[0]), 10**6)
        stated = _DEFAULT.findall(described)
        default = unquoted_value(stated[-1]) if stated and stated[-1] != "None" else None
        # A name for the value follows the option: at once, or in a column of its own.
        has_value = head[spellings[-1].end() :].strip() or re.search(r"  (TEXT|PATH|FLOAT|INTEGER|FILE)\b", entry[1])
        is_absl = entry[1].startswith(f"{head}:") and not spellings[0][2]
        found[key_of(names[0])] = Option(key_of(names[0]), names, default, bool(has_value or is_absl))
    return found


def _long_first(names: list[str]) -> tuple[str, ...]:
    return tuple(sorted(names, key=lambda name: not name.startswith("--")))
