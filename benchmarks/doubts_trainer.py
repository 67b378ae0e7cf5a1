"""The trainer of doubts.py. recipe.json says how it learns, how it words its log, and what is wrong with it."""

import json
import math
import os
import random
import sys
import time

with open("recipe.json") as file:
    recipe = json.load(file)
trait, roll = recipe["trait"], recipe["roll"]
given = dict(word[2:].split("=", 1) for word in sys.argv[1:])
trial, folder, seed = int(given.pop("trial")), given.pop("out"), int(given.pop("seed"))
args = {"lr": 0.003, "wd": 1e-5, "batch_size": 32, "epochs": recipe["epochs"]}
used = args | {key: json.loads(value) for key, value in given.items()}
told = dict(used)
if trait in ("ignored", "overridden"):
    used["lr"] = args["lr"]
    told["lr"] = args["lr"] if trait == "overridden" else told["lr"]
if trait == "one ignored":
    used["wd"] = args["wd"]
if trait == "scaled rate":
    told["lr"] *= 4
total, digits = used["epochs"], recipe["digits"]
noise = random.Random(f"{recipe['seed']} {seed} {used['lr']} {used['batch_size']}")


def by_formula(epoch, shift=0.0):
    miss = math.log10(used["lr"] / recipe["best_lr"]) + shift
    miss = max(abs(miss) - 0.6, 0) if trait == "plateau" else miss
    seen = epoch * (used["batch_size"] / 32 if trait == "equal steps" else 1)
    floor = 0.3 + 0.25 * miss**2 / (1 + 0.15 * miss**2) + recipe["wd_effect"] * math.log10(used["wd"] / 1e-4) ** 2
    floor += 0.01 * math.log2(used["batch_size"] / 32) * (trait == "batch sizes")
    train = 0.8 * floor + 1.5 / (1 + seen) ** 0.8 + 0.01 * math.log10(used["lr"]) * (trait == "plateau") + 0.04
    valid = floor + 1.4 / (1 + seen) ** 0.8
    if trait == "overfits":  # the best rates are the first to overfit
        valid += 1.2 * math.exp(-2 * miss**2) * max(epoch / total - 0.5, 0) * 2
    if trait == "early stopping":
        valid += 0.02 * max(epoch - total * noise_free_share(), 0)
    return train + noise.gauss(0, recipe["noise"] / 3), abs(valid + noise.gauss(0, recipe["noise"]))


def noise_free_share():
    return 0.15 + 0.5 * (used["lr"] < recipe["best_lr"] / 2)


class Regression:
    """Logistic regression by SGD, on a few noisy points."""

    def __init__(self):
        draw = random.Random(recipe["seed"])
        points = [[draw.gauss(0, 1) for _ in range(3)] for _ in range(120)]
        self.data = [(x, float(2 * x[0] - x[1] + draw.gauss(0, 1) > 0)) for x in points]
        self.weights = [0.0] * 3

    def chance(self, x):
        return 1 / (1 + math.exp(-max(-15, min(15, sum(w * v for w, v in zip(self.weights, x, strict=True))))))

    def loss(self, data):
        return -sum(math.log(self.chance(x) if y else 1 - self.chance(x)) for x, y in data) / len(data)

    def __call__(self, epoch, shift=0.0):
        rate = 0.05 * used["lr"] / recipe["best_lr"] * (1 - (epoch - 1) / total)
        for x, y in noise.sample(self.data[:60], 60):
            error = self.chance(x) - y
            self.weights = [w - rate * (error * v + used["wd"] * w) for w, v in zip(self.weights, x, strict=True)]
        return self.loss(self.data[:60]), self.loss(self.data[60:])


LINES = {
    "plain": "epoch {e}/{n} train_loss {t} val_{m} {v}",
    "keras": "Epoch {e}/{n}\n50/50 [==============================] - 1s 9ms/step - loss: {t} - val_{m}: {v}",
    "lightning": "Epoch {z}: 100%|##########| 40/40 [00:01<00:00, 31.20it/s, v_num=0, train_loss={t}, val_{m}={v}]",
    "dicts": "{{'loss': {t}, 'epoch': {e}.0}}\n{{'val_{m}': {v}, 'eval_runtime': {c}, 'epoch': {e}.0}}",
    "steps": "step {s}: train loss {t}, val {m} {v}, time {c}s",
    "logging": "2025-03-01 10:00:{e:02d},120 INFO Epoch [{e}/{n}] Train Loss: {t} | Val {m}: {v} | {c}s",
    # Not used while the rules were tuned:
    "json": '{{"epoch": {z}, "train_loss": {t}, "val_{m}": {v}, "seconds": {c}}}',
    "prose": "Finished epoch {e} of {n} in {c} seconds\n  training loss: {t}\n  validation {m}: {v}",
    "pipes": "| end of epoch {e:3d} | time: {c}s | train loss {t} | valid {m} {v} |",
    "iters": "iter {s}/{S} | train/loss={t} | val/{m}={v}",
}
STOPS = ["Early stopping", "No improvement for 3 epochs, giving up", "patience exhausted", "", "That will do."]
RESUMES = ["Resuming from last.pt", "=> loaded checkpoint 'last.pt'", "", "Picking up where we left off"]


def show(epoch, train, valid, length=total):
    value = valid if recipe["metric"] == "loss" else math.exp(-valid / 2)
    if trait == "placeholder":
        value = [0.0, 0.5, 0.1][roll % 3]
    if trait == "frozen" and trial == roll % 3 and epoch > total // 3:
        value = 0.0 if recipe["metric"] == "loss" else 1.0
    line = LINES[recipe["style"]]
    if trait in ("scored first", "one value"):
        line = "epoch {e}/{n} train loss {t}" + (" test {m} {v}" if trait == "scored first" else "")
    counters = {"e": epoch, "z": epoch - 1, "n": length, "s": 50 * epoch, "S": 50 * length}
    numbers = {"t": f"{train:.{digits}f}", "v": f"{value:.{digits}f}", "c": f"{1 + random.random():.2f}"}
    print(line.format(m=recipe["metric"], **counters, **numbers))
    return value


def save(path, epoch, how=0):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    if how == 3:
        os.system(f"echo {epoch} > {path}")
        return
    draft = f"{path}.{os.getpid()}" if how == 1 else path
    with open(draft, "a" if how == 2 else "w") as file:
        file.write(f"{epoch}\n")
    os.replace(draft, path)


def train(first):
    learn = Regression() if recipe["model"] == "sgd" else by_formula
    best, waited = math.inf, 0
    for epoch in range(first, total + 1):
        losses = learn(epoch)
        if trait == "diverges" and used["lr"] > 20 * recipe["best_lr"] and epoch > 2:
            losses = math.nan, math.nan
        if trait == "resumes":
            save(f"{folder}/last.pt", epoch)
        if trait != "rare evaluation" or epoch % 4 == 0:
            value = show(epoch, *losses)
        if trait in ("pruned", "resumes"):
            time.sleep(0.02)
        if trait == "cut short" and (trial == roll % 4 or roll % 5 == 0) and epoch >= total * (0.2 + roll % 3 / 10):
            print(["", "Time limit reached, saving", "WARNING: data loader failed"][roll // 7 % 3])
            break
        best, waited = min(best, losses[1]), 0 if losses[1] < best else waited + 1
        if trait == "early stopping" and waited == 3:
            print(STOPS[roll % len(STOPS)])
            break
    if trait == "one value":
        print(f"val {recipe['metric']} {value:.{digits}f}")


if recipe["logs_settings"]:
    length = {"max_iters": 50 * total} if recipe["style"] in ("steps", "iters") else {"epochs": total}
    told = {key: value for key, value in told.items() if key != "epochs"} | length | {"patience": 3}
    print(f"Namespace({', '.join(f'{key}={value}' for key, value in told.items())})" if roll % 2 else f"Config: {told}")
first = 1
if trait == "old checkpoint":
    first = total // 2 + 1
    print(RESUMES[roll % len(RESUMES)])
if trait == "resumes" and os.path.exists(f"{folder}/last.pt"):
    with open(f"{folder}/last.pt") as file:
        first = min(int(file.read()) + 1, total)
    print(RESUMES[0])
if trait == "scored first":
    print(f"Before training: val {recipe['metric']} {noise.uniform(0.6, 0.7):.{digits}f}")
if trait == "cache" and not os.path.exists("data/cache.bin"):
    save("data/cache.bin", 0, how=1)
if trait == "folds":
    for fold in range(1, 5):
        loss = by_formula(total, shift=1.2 if fold == 4 else -0.4)[1]
        print(f"Fold {fold}: val {recipe['metric']} {loss if recipe['metric'] == 'loss' else math.exp(-loss / 2):.4f}")
elif total >= first:
    train(first)
if trait == "shared file":
    save(
        ["ckpt/best.pt", "model.bin", "runs/exp/weights/last.pt", "../outside/state.pkl"][roll % 4],
        trial,
        roll // 4 % 4,
    )
if trait == "own folder outside":
    save(f"runs/version_{trial}/last.pt" if roll % 2 else f"model_{os.getpid()}.pt", total)
if trait != "no files":
    save(f"{folder}/model.pt", total)
