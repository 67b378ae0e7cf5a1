"""Where the trainer writes, and how each trial gets a place of its own for that."""

import ast
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from sweeps.sweep_file.init.source import calls, literal, name_of
from sweeps.sweep_file.init.trainer import Trainer, TrainerSetting
from sweeps.sweep_file.trainer_warnings import is_output

TRIAL_DIR = "${sweep.trial_dir}"
_FOR_OUTPUT = re.compile(
    r"(?i)(.*[_.-])?(runs?|logs?|out|outputs?|results?|checkpoints?|ckpts?|snapshots?|saved?|saves|expts?|exps?"
    r"|experiments?|wandb|mlruns|tb|tensorboard|work_?dirs?|videos|artifacts|samples|figures|plots)([_.\d-].*)?"
)
_SAVES = re.compile(r"(torch|th|fabric|accelerator|model)\.save|.*\.save_(pretrained|model|weights|checkpoint|state)")
_WRITES = re.compile(
    r"(.*\.)?(makedirs|mkdir|SummaryWriter|savefig|to_csv|FileHandler|save\w*|write_\w+|\w+Logger|ModelCheckpoint)"
)
_INPUT = re.compile(r"(?i)data|cache|pretrain|vocab|token")


def redirected(trainer: Trainer) -> Iterator[tuple[TrainerSetting, str]]:
    """The settings that name an output, each with its value in a trial. One with no `way` cannot be changed."""
    seen = set()
    for setting in trainer.settings():
        if setting.key in seen or setting.is_guess:
            continue
        seen.add(setting.key)
        path = setting.value
        if setting.key == "output_dir" and path is None and "TrainingArguments" in trainer.source.text:
            path = "output"
        if not is_output(setting.key, path) or "${" in path or "://" in path:
            continue
        name = os.path.basename(path.rstrip("/")).strip(".")
        # Some trainers need their folder to be there, and some refuse one that has files in it.
        is_there = os.path.isdir(path) and not re.search(r"makedirs|mkdir|transformers", trainer.source.text)
        is_file = bool(re.search(r"\.[A-Za-z]\w{0,5}$", name)) and not os.path.isdir(path)
        itself = trainer.redirect == "itself" or (trainer.redirect == "auto" and is_there)
        own = TRIAL_DIR if not name or (itself and not is_file) else f"{TRIAL_DIR}/{name}"
        if trainer.redirect == "never":
            setting = TrainerSetting(setting.key, path, "")
        yield setting, own + "/" * path.endswith("/")


def private_paths(trainer: Trainer, fixed: Sequence[str]) -> list[str]:
    """For `outputs`. A trial does not see the user's copy of these, so none may hold what it reads."""
    settings = [one for one in trainer.settings() if isinstance(one.value, str) and not is_output(one.key, one.value)]
    named = [*(one.value for one in settings), *(slot.text for slot in trainer.command.slots() if not slot.option)]
    named.append(trainer.command.words[trainer.command.script])
    read = [Path(os.path.relpath(path)) for path in (*named, *trainer.paths) if os.path.exists(path)]
    read += [Path(path) for path in _paths_in_source(trainer, reads=True) if os.path.exists(path)]
    found = []
    for written in (*trainer.written, *fixed, *_paths_in_source(trainer, reads=False)):
        path = Path(os.path.relpath(written or "."))
        for own in () if path.parts[:1] in ((), ("..",)) else (*reversed(path.parents[:-1]), path):
            is_new = not own.exists() and not _INPUT.search(own.name)
            holds_input = own.is_dir() and (any(one.is_relative_to(own) for one in read) or any(own.glob("*.py")))
            if not holds_input and (own == path or is_new or _FOR_OUTPUT.fullmatch(own.name)):
                found.append(own)
                break
    return [str(path) for path in dict.fromkeys(found) if set(found).isdisjoint(path.parents)]


def sounds_like_output(path: str) -> bool:
    """And not like a download or a cache, which trials had better share."""
    is_named_so = _FOR_OUTPUT.fullmatch(Path(path).parts[0]) or path.endswith((".pt", ".pth", ".ckpt", ".log"))
    return bool(is_named_so) and not re.search(r"(?i)data|cache", path)


def old_outputs(trainer: Trainer) -> list[str]:
    """What the user has, and the trainer may be taking up."""
    names = (name for name in sorted(os.listdir()) if _FOR_OUTPUT.fullmatch(name) or name.endswith((".pt", ".pth")))
    return [name for name in names if re.search(rf"""["'/]{re.escape(name)}["'/]""", trainer.source.text)]


def _paths_in_source(trainer: Trainer, reads: bool) -> Iterator[str]:
    """Those that its code is seen to write; or those that it loads, and never writes."""
    written = trainer.source.redirections() + re.findall(r"\btee +(?:-a +)?(\w[\w./-]*)\s", trainer.source.shell)
    loaded: list[str] = []
    present = {one.key: one.value for one in reversed(trainer.settings())}
    # An option stands for its value, as in `args.save`. One that is known for an output has been moved already.
    options = {key: ast.Constant(None if is_output(key, value) else value) for key, value in present.items()}
    for tree in trainer.source.trees:
        assignments = (node for node in ast.walk(tree) if isinstance(node, ast.Assign))
        names = {name_of(node.targets[0]): node.value for node in assignments} | options
        for call in calls(tree):
            name = name_of(call.func)
            given = [*call.args, *(keyword.value for keyword in call.keywords), getattr(call.func, "value", call.func)]
            mode = literal(call.args[1]) if name == "open" and len(call.args) > 1 else None
            is_written = _WRITES.fullmatch(name) or mode in ("w", "wb", "a")
            for path in filter(None, (_start_of_path(node, names) for node in given)):
                if not is_written:
                    loaded += [path] * ("load" in name or "pretrained" in name)
                elif sounds_like_output(path) or (_SAVES.fullmatch(name) and not _INPUT.search(path)):
                    written.append(path)
    return (path for path in loaded if path not in written) if reads else iter(written)


def _start_of_path(node: ast.AST, names: Mapping[str, ast.expr], depth: int = 4) -> str:
    """As much of a path as is the same in every run: `runs` of f"runs/{name}"."""
    name = re.sub(r"^(args|opts?|FLAGS|cfg|config)\.", "", name_of(node))
    if depth and name and name in names:
        return _start_of_path(names[name], names, depth - 1)
    if isinstance(node, ast.Call) and name_of(node.func).endswith(("path.join", "Path")) and node.args:
        parts = [_start_of_path(part, names, depth) for part in node.args]
        return os.path.join(*parts) if all(parts) else parts[0]
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        left = _start_of_path(node.left, names, depth)
        return left and os.path.normpath(os.path.join(left, _start_of_path(node.right, names, depth)))
    if isinstance(node, ast.JoinedStr | ast.BinOp):
        first = node.left if isinstance(node, ast.BinOp) else next(iter(node.values), None)
        start = re.split(r"[%{]", text)[0] if isinstance(text := literal(first), str) else ""
        text = os.path.dirname(start)
    else:
        text = literal(node) if isinstance(node, ast.Constant) else ""
    is_path = isinstance(text, str) and re.fullmatch(r"(\./)?\w[\w./-]*", text)
    return os.path.normpath(text) if is_path else ""
