"""What the words of a label say about it. No word is required: an unknown label is read too."""

import re
from functools import lru_cache

_PHASE_WORDS = {
    "train": "train training trainset trn tr 训练 训练集 訓練 学習 훈련 entrenamiento treino обучение",
    "valid": "valid val va vali vaild validation validating validate validated valset validset devset dev vld crossval "
    "验证 验证集 検証 검증 validación валидация",
    "eval": "eval evaluation evaluating evaluate evl 评估",
    "test": "test testing testset tst te 测试 测试集 テスト 테스트 prueba teste тест",
}
PHASES = {word: phase for phase, words in _PHASE_WORDS.items() for word in words.split()}
HELD_OUT = ("valid", "eval", "test")

_COUNTER_WORDS = {
    "epoch": "epoch ep epo epoc eph round 轮 轮次 エポック 에폭 época epoca époque epoche эпоха",
    "step": "step iter iteration it itr itn tick update timestep episode generation "
    "迭代 迭代次数 训练次数 步 步数 шаг итерация",
    "batch": "batch minibatch 批次",
}
_COUNTERS = {word: kind for kind, words in _COUNTER_WORDS.items() for word in words.split()}


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_NOT_COUNTING = word_set(
    "per best max min total num n number warmup warm every start begin last save log print decay patience skipped "
    "nan stop stopping resume accumulation accum micro interval time sec ms s init load freeze from until next lr"
)
_TOTALS_SO_FAR = word_set("total_timesteps num_timesteps num_updates total_env_interacts timesteps_total env_steps")
STOP_WORDS = word_set("a an the of on in at for is was are with after over to and this by has have been now its got")
FILLER_WORDS = word_set("set data dataset split network model net images samples examples phase mode")
CLOSING_WORDS = word_set("done finished complete completed end ended ends took summary results result metrics stats")
OTHER_SPLITS = word_set("holdout heldout held oof oob cv")
SELECTING_WORDS = word_set("horizon k snr head expert branch exit subject site category cluster group view shot model")
THRESHOLD_WORDS = word_set("threshold thresh thr")
BEST_WORDS = word_set("best highest lowest 最佳 最好 最优")
SAME_WORDS = {"accuracy": "acc", "perplexity": "ppl", "average": "avg", "mean": "avg", "precision": "prec"}
SAME_WORDS |= {"rewards": "reward", "returns": "return", "losses": "loss", "accuracies": "acc"}
SAME_WORDS |= {"auroc": "auc", "损失": "loss", "准确率": "acc"}
SHORT_NAMES = {  # of phrases, once their words are those above
    "root avg squared error": "rmse",
    "avg squared error": "mse",
    "avg absolute error": "mae",
    "word error rate": "wer",
    "avg iou": "miou",
    "roc auc": "auc",
    "auc roc": "auc",
}

_RESULT_WORDS = word_set("result value y output quality latency regret utility profit distance residual")

_LOSS = r"\w*loss(?:es)?|nll|xent|ce|bce|crossentropy|logloss|smoothl1|mse|cost|损失值?|損失|손실|потери|pérdida|perte"
_METRIC = re.compile(
    rf"(?:{_LOSS}|\w*acc|accuracy|accu|accura\w+|prec|precision|recall|\w*f1|f2|fscore|fmeasure|\w?auc|auroc|auprc|aucpr|roc"
    r"|m?ap|m?iou|dice|\w?bleu|rouge\w*|meteor|cider|[wcpe]er|ppl|perplexity|bp[bcdw]|r?ms?[al]?e|rmsle|s?mape"
    r"|m?err|error|\w*score|\w*rewards?|rew|\w*returns?|psnr|ssim|lpips|fid|ndcg|mrr|hits?|hr|top\d|em|exact|mcc|kappa|elbo"
    r"|\w*iou|meaniu|fb1|brier|ece|dsc|jaccard|hd95|chrf|si?sdr|sdr|sisnr|pesq|stoi|epe|pck|mpjpe|nmi|ari|qwk|gini"
    r"|pearsonr?|spearmanr?|corr|fitness|objective|likelihood|sensitivity|specificity|throughput|metric"
    r"|.*(?:损失|准确率|精度|正确率|精确率|召回率|误差|得分|正解率|정확도|точность).*)\d*"
)
_LOSS_WORD = re.compile(rf"(?:{_LOSS}|.*损失.*)\d*")
_SETTING_WORDS = word_set(
    "size bs batchsize seed momentum decay wd dropout warmup epochs iters iterations steps workers layers heads dim "
    "hidden gamma beta beta1 beta2 betas alpha eps epsilon lambda weight weights coef coeff factor scale smoothing "
    "patience interval freq frequency every threshold thresh clip num n number classes gpu gpus device rank port "
    "path dir optimizer scheduler amp fp16 bf16 params parameters length len depth width temperature version ratio "
    "accumulation channels id pid margin tol tolerance count split frac fraction portion pct prob"
)
_AVERAGES = word_set("mean avg average")
_AMOUNTS = word_set("length len steps count num number")
_DIAGNOSTIC_WORDS = word_set("grad gradient gradnorm gnorm scale overflow skipped")
_RATE_WORDS = word_set("lr learningrate lrate 学习率")
_CLOCK_WORDS = word_set(
    "time elapsed runtime duration speed mem memory eta sec secs second seconds ms ips fps wps it s took wall 耗时 时间"
)
_CUT_OFF = re.compile(r"(?i)(?:top[ _-]*|\brank-|\b[rp]@)[\d\U000f0000-\U000fffff]")
_WORD = re.compile(r"[^\W_]+")
_CAMEL = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])|(?<=[a-z]{3})(?=[A-Z](?!\d))")
_GLUED_PHASE = re.compile(
    r"^(train|valid|val|dev|eval|test)(?=loss|acc)|^(训练集?|验证集?|测试集?)(?=\w)(?!集|次数)", re.I
)
_ON_A_SET = re.compile(r"((?:训练|验证|测试)集)(?:上?的|上)?")  # "on the test set", which no space sets apart


def spaced(label: str) -> str:
    """Opens up `TrainLoss` and `valacc`, whose first word would otherwise be missed."""
    label = label if label.isascii() else _ON_A_SET.sub(r"_\1_", label)
    return _GLUED_PHASE.sub(r"\g<0>_", _CAMEL.sub("_", label))


@lru_cache(maxsize=8192)
def words(label: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(spaced(label).lower()))


def phase_in(text: str) -> str | None:
    """The last phase that the text names."""
    return next((PHASES[word] for word in reversed(words(text)) if word in PHASES), None)


def counter_kind(label: str) -> str | None:
    """ "epoch", "step", "global" (a step that never starts again), "batch" or None."""
    parts = list(words(label))
    if "_".join(parts[-2:]) in _TOTALS_SO_FAR or "_".join(parts) in _TOTALS_SO_FAR:
        return "global"
    if len(parts) > 1 and parts[-1] in ("id", "idx", "index", "num", "no", "number", "i", "count"):
        parts.pop()
    if parts and parts[-1] in ("steps", "iters", "updates", "timesteps", "batches") and len(parts) == 1:
        parts[-1] = parts[-1].removesuffix("es" if parts[-1] == "batches" else "s")
    kind = _COUNTERS.get(parts[-1]) if parts else None
    if kind is None or (len(parts) > 1 and parts[-2] in _NOT_COUNTING):
        return None
    return "global" if kind == "step" and "global" in parts else kind


def is_counter_word(word: str) -> bool:
    return word in _COUNTERS


def is_rate(label: str) -> bool:
    parts = words(label)
    return not _RATE_WORDS.isdisjoint(parts) or parts[-2:] == ("learning", "rate")


def is_incidental(label: str) -> bool:
    """Clocks, memory and the learning rate: they belong to no phase, and differ between ranks."""
    return is_rate(label) or not _CLOCK_WORDS.isdisjoint(words(label))


def is_diagnostic(label: str) -> bool:
    """What the optimiser says of a step, often only when something is amiss."""
    return not _DIAGNOSTIC_WORDS.isdisjoint(words(label))


def is_setting(label: str) -> bool:
    parts = words(label)
    is_limit = len(parts) == 2 and parts[0] in ("max", "start", "end", "total") and parts[1] in _COUNTERS
    if not _AVERAGES.isdisjoint(parts) and _SETTING_WORDS.intersection(parts) <= _AMOUNTS and not is_rate(label):
        return False  # `mean episode length`
    return not is_metric(label) and (is_rate(label) or is_limit or not _SETTING_WORDS.isdisjoint(parts))


@lru_cache(maxsize=8192)
def is_metric(label: str) -> bool:
    """`weight_loss` is one; `loss_weight`, `lambda_loss` and `time_cost` are not."""
    parts = words(_CUT_OFF.sub("top1", label))
    found = [index for index, word in enumerate(parts) if _METRIC.fullmatch(word) or word == "r2"]
    found = [index for index in found if parts[index] != "per" or index in (0, len(parts) - 1)]  # `cores per node`
    if not found or is_incidental(label) or parts[0] in ("lambda", "num", "n", "use", "w") or parts[-1] in ("k", "p"):
        return False
    return _SETTING_WORDS.isdisjoint(parts[found[-1] + 1 :])


def is_metric_word(word: str) -> bool:
    return bool(_METRIC.fullmatch(word))


def is_result(label: str) -> bool:
    """What a program that trains nothing calls its answer."""
    return label.lower() in _RESULT_WORDS


def is_loss(label: str) -> bool:
    parts = words(label)
    return is_metric(label) and BEST_WORDS.isdisjoint(parts) and any(map(_LOSS_WORD.fullmatch, parts))


def is_better_high(label: str) -> bool:
    """A guess, for display only: a sweep always states its goal."""
    low = r"r?ms?[al]?e|rmsle|s?mape|m?err|error|[wcpe]er|ppl|perplexity|bp[bcdw]|fid|lpips|time|runtime|mem|memory"
    return not any(_LOSS_WORD.fullmatch(word) or re.fullmatch(low, word) for word in words(label))
