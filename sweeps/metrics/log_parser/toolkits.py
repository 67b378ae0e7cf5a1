"""The rules that serve one toolkit alone. A test reads each one's sample, with the rule and without it.

Patterns see a line's skeleton, in which WHOLE and DECIMAL stand for its numbers.
"""

import re
from functools import cache
from typing import Literal, NamedTuple

from sweeps.metrics.log_parser.skeleton import ANY, DECIMAL, OPAQUE, STAMP, WHOLE

# rewrite: the message is read as `becomes`.      ignore: the line is not read.
# rank: a prefix, whose group is the rank.        prefix: the end of a logger's prefix.
# final: heads one more run of the best weights.  rehearsal: heads a few batches before training, which are no result.
# header: may be the start of one of the headers in `becomes`, cut to the terminal's width.
Use = Literal["rewrite", "ignore", "rank", "prefix", "final", "rehearsal", "header"]


class Rule(NamedTuple):
    toolkit: str
    use: Use
    pattern: str
    sample: str
    reads: dict[str, list[tuple[float, float | None, float | None]]]  # each series' values, epochs and steps
    becomes: str = ""


def _ranks(toolkit: str, pattern: str, prefix: str) -> Rule:
    sample = "\n".join(f"{prefix.format(rank)}Epoch 1 loss 0.{rank + 5}" for rank in (1, 0))
    return Rule(toolkit, "rank", pattern, sample, {"loss": [(0.5, 1, None)]})


_BOXES = "Class Images Instances Box(P R mAP50 mAP50-95)"

# fmt: off
RULES = [
    Rule("Caffe", "rewrite", rf"\(\* {WHOLE} = [^)]*\)",
         "Train net output #0: loss = 0.5 (* 1 = 0.5 loss)", {"train/loss": [(0.5, None, None)]}, " "),
    Rule("ESPnet", "rewrite", rf"({WHOLE}) ?epoch:(\w+):{WHOLE}-({WHOLE}) ?batch\b",
         "3epoch:train:41-80batch: loss=2.5", {"train/loss/batch": [(2.5, 3, 80)]}, r"epoch \1 \2 batch \3 "),
    Rule("icefall", "rewrite", r"\btot_loss\[loss=",
         "loss[loss=0.5], tot_loss[loss=0.75]", {"loss": [(0.5, None, None)], "tot_loss": [(0.75, None, None)]},
         "tot_loss="),
    Rule("Kaldi", "prefix", rf"^LOG \(\S+:{WHOLE}\)",
         "LOG (fit[1.2]:Report():fit.cc:12) loss 0.5", {"loss": [(0.5, None, None)]}),
    Rule("Lightning", "rehearsal", r"(?i)^\W*(?:validation sanity check|sanity checking)",
         "Sanity Checking:  50%|#| 1/2 [00:01<00:01, 9.0it/s]\nval_acc: 0.9\nEpoch 0\nval_acc: 0.5",
         {"valid/acc": [(0.5, 0, None)]}),
    Rule("llm.c", "rewrite", rf"^s:(?={WHOLE} \w+:{DECIMAL})",
         "s:4 tel:7.5", {"tel": [(7.5, None, 4)]}, "step "),
    Rule("Marian", "rewrite", r" Up\. ",
         "Ep. 2 : Up. 30 : Cost 0.5", {"cost/batch": [(0.5, 2, 30)]}, " update "),
    # These lines sum up their batches, unless they say how long the rest will take.
    Rule("MMEngine", "rewrite", rf"Epoch\((val|test)\) *\[({WHOLE})\] *\[ *{WHOLE}(?:/{WHOLE})?\](?!\s*eta)",
         "Epoch(val) [2][7/7] mIoU: 0.5", {"valid/miou": [(0.5, 2, None)]}, r"\1 epoch \2 | "),
    Rule("MMEngine", "rewrite", rf"(?:Iter|Epoch)\((val|test)\) *\[ *{WHOLE}(?:/{WHOLE})?\](?!\s*(?:eta|\[))",
         "Iter(val) [7/7] mIoU: 0.5", {"valid/miou": [(0.5, None, None)]}, r"\1  | "),
    Rule("spaCy", "rewrite", r"^E {2,}# {2,}",
         "E    #    LOSS NER  SCORE\n  1  200      31.5   0.75",
         {"loss_ner": [(31.5, 1, 200)], "score": [(0.75, 1, 200)]}, "epoch  global_step  "),
    Rule("Ultralytics", "final", rf"(?i)\W*(?:validat|evaluat|test)ing (?:\S*[\\/{OPAQUE}]\S* [^=,]*?)?\S*{OPAQUE}\W*$",
         "mAP 0.5\nmAP 0.4\nValidating runs/a/best.pt...\nmAP 0.5",
         {"map": [(0.5, None, None), (0.4, None, None)], "map/final": [(0.5, None, None)]}),
    Rule("Ultralytics", "header", r"\s*(?:Class|classes) +\w",
         "classes   top1…\nall  0.5  0.75", {"top1_acc": [(0.5, None, None)], "top5_acc": [(0.75, None, None)]},
         f"{_BOXES}|{_BOXES} Mask(P R mAP50 mAP50-95)|{_BOXES} Pose(P R mAP50 mAP50-95)|classes top1_acc top5_acc"),
    # All that it prints, but for its agent's `key: value` and its summary's `key 0.3`.
    Rule("W&B", "ignore",
         rf"wandb:(?! +\t\S+: |\s+(?!Tracking|Run |Synced)\S+(?: \S+)? {ANY}\s*$)(?:$| )(?!Run summary)",
         "wandb: Uploading, error rate 0.5 so far\nwandb:   acc 0.9", {"acc": [(0.9, None, None)]}),
    Rule("Ray", "rank", rf"\([\w.]+ pid={WHOLE}[^)]*\)",
         "(Worker pid=7) epoch  loss\n(Worker pid=7) 1  0.5", {"loss": [(0.5, 1, None)]}),
    _ranks("Open MPI", rf"\[{WHOLE},({WHOLE})\]<std\w+>:", "[1,{}]<stdout>:"),
    _ranks("Horovod", rf"\[({WHOLE})\]<std\w+>:", "[{}]<stdout>:"),
    _ranks("ESPnet", rf"\[[\w.-]+:({WHOLE})/{WHOLE}\](?= {STAMP})", "[host:{}/2] 2031-02-03 04:05:06 "),
    _ranks("icefall", rf"\] \(({WHOLE})/{WHOLE}\)(?= Epoch )", "2031-02-03 04:05:06 INFO [fit.py:12] ({}/2) "),
    _ranks("srun --label", rf"({WHOLE}): (?=\W{{0,3}}(?i:epoch|step|iter|rank|{STAMP}|INFO))", "{}: "),
]
# fmt: on


@cache
def _compiled(use: Use) -> list[tuple[re.Pattern[str], str]]:
    return [
        (re.compile(rf"\s*{one.pattern}" if use == "rank" else one.pattern), one.becomes)
        for one in RULES
        if one.use == use
    ]


def rewritten(text: str) -> str:
    for pattern, becomes in _compiled("rewrite"):
        text = pattern.sub(becomes, text)
    return text


def whole_headers(text: str) -> tuple[tuple[str, ...], ...]:
    """The cells of each known header that starts with this text."""
    known = [header for pattern, becomes in _compiled("header") if pattern.match(text) for header in becomes.split("|")]
    start = " ".join(text.partition(":")[0].removesuffix("…").split()) if known else ""
    return tuple(tuple(header.split()) for header in known if header.startswith(start))


def find(use: Use, text: str, start: int = 0) -> re.Match[str] | None:
    """The match of the first such rule that fits at `start`."""
    return next(filter(None, (pattern.match(text, start) for pattern, _ in _compiled(use))), None)
