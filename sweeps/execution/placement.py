"""Decides which waiting trial starts, and where. No Ray: Ray would let narrow trials starve wide ones."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sweeps.core.job import Job, Resources
from sweeps.execution.messages import ClusterState, Launch, Machine

log = logging.getLogger(__name__)

_SLACK = 1e-6
_SLIVER = 0.0001  # of a CPU, the least that Ray counts: it keeps a trial off the nodes that offer none
_LOOKAHEAD = 4  # trials that may wait while we look for a narrow one to fill a gap
_ASK_AUTOSCALER_FOR = 2  # waiting trials, unless `parallel` says how many are wanted


def _round_down(amount: float) -> float:
    """Ray counts in ten-thousandths: three thirds must still fit in one."""
    return max(math.floor(amount * 10_000 + _SLACK), 1) / 10_000


class _Room:
    """What is free on a node. A fraction of a GPU must fit on one device."""

    def __init__(self, machine: Machine, taken: Iterable[Mapping[str, float]] = ()) -> None:
        self._free = dict(machine.resources)
        self._devices = [1.0] * int(self._free.pop("GPU", 0))
        for resources in taken:
            self.take(resources)

    def _devices_for(self, gpus: float) -> list[int]:
        roomy = (index for index, free in enumerate(self._devices) if free + _SLACK >= min(gpus, 1))
        return sorted(roomy, key=self._devices.__getitem__)[: math.ceil(gpus)]

    def fits(self, resources: Mapping[str, float]) -> bool:
        return all(
            len(self._devices_for(amount)) >= amount if name == "GPU" else self._free.get(name, 0) + _SLACK >= amount
            for name, amount in resources.items()
        )

    def take(self, resources: Mapping[str, float]) -> None:
        for name, amount in resources.items():
            if name == "GPU":
                for index in self._devices_for(amount):
                    self._devices[index] -= min(amount, 1)
            else:
                self._free[name] = self._free.get(name, 0) - amount

    @property
    def spare(self) -> tuple[float, float]:
        return sum(self._devices), -self._free.get("CPU", 0)


@dataclass
class _Trial:
    job: Job
    resources: dict[str, float]
    arrival: int
    nodes: tuple[str, ...] = field(default=())


class Placement:
    """First come, first served, except that a later trial may take a gap that an earlier one cannot use.

    Once only such overtakers stand in an earlier trial's way on a node, that node takes no more of them.
    """

    def __init__(self, parallel: int | None, owns_cpus: bool) -> None:
        self._parallel = parallel
        self._owns_cpus = owns_cpus
        self._cluster = ClusterState(())
        self._nodes: dict[str, Machine] = {}
        self._waiting: dict[int, _Trial] = {}
        self._running: dict[int, _Trial] = {}
        self._rooms: dict[str, _Room] = {}
        self._arrivals = 0
        self._excluded: frozenset[tuple[str, str | None]] = frozenset()  # a node's name, and one of its GPUs or all
        self._homes: dict[str, tuple[str, ...]] = {}  # trial folders that only these nodes can see
        self.shapes: set[Resources] = set()

    @property
    def has_gpus(self) -> bool:
        machines = (*self._cluster.nodes, *self._cluster.on_demand)
        return any(machine.resources.get("GPU") and machine.resources.get("CPU") for machine in machines)

    @property
    def waiting(self) -> list[Job]:
        return [trial.job for trial in self._waiting.values()]

    @property
    def running(self) -> list[Job]:
        return [trial.job for trial in self._running.values()]

    def update(self, cluster: ClusterState) -> None:
        self._cluster = cluster
        self._nodes = {machine.id: machine for machine in self._not_excluded() if not machine.defect}
        self._rooms.clear()

    def _not_excluded(self) -> list[Machine]:
        machines = []
        for machine in self._cluster.nodes:
            devices = [device for name, device in self._excluded if name == machine.name]
            if None not in devices:
                fewer = {"GPU": max(0, machine.resources.get("GPU", 0) - len(devices))} if devices else {}
                machines.append(replace(machine, resources={**machine.resources, **fewer}))
        return machines

    def exclude(self, node: str, device: str | None) -> bool:
        """False, and no change, if the node is unknown or some shape of trial could then run nowhere."""
        before, possible = self._excluded, [needs for needs in self.shapes if not self.why_never(needs)]
        self._excluded |= {(node, device)}
        if all(machine.name != node for machine in self._cluster.nodes) or any(map(self.why_never, possible)):
            self._excluded = before
            return False
        self.update(self._cluster)
        return True

    def set_parallel(self, parallel: int | None) -> None:
        self._parallel = parallel
        for trial in (*self._waiting.values(), *self._running.values()):
            trial.resources = self.resources_for(trial.job.resources)
        self._rooms.clear()

    def resources_for(self, needs: Resources) -> dict[str, float]:
        cpus = needs.cpus
        if cpus is None and needs.gpus:
            cpus = 0
        elif cpus is None:
            cores = sum(machine.resources.get("CPU", 0) for machine in self._nodes.values())
            cpus = min(1, cores / self._parallel) if self._owns_cpus and self._parallel and cores else 1
        amounts = {"CPU": cpus, "GPU": needs.gpus, **dict(needs.custom)}
        if needs.accelerator:
            amounts[f"accelerator_type:{needs.accelerator}"] = 0.001
        wanted = {name: _round_down(amount) for name, amount in amounts.items() if amount}
        return {"CPU": _SLIVER if wanted else 0.01} | wanted  # a trial that takes nothing could be started without end

    def why_never(self, needs: Resources) -> str | None:
        """Why neither the present nodes nor any that an autoscaler may start could hold such a trial."""
        if self._cluster.may_grow and not self._cluster.on_demand:
            return None
        resources = self.resources_for(needs)
        for machines in (self._cluster.on_demand, self._not_excluded()):
            if sum(machine.count for machine in machines if _Room(machine).fits(resources)) >= needs.nodes:
                return None
        return _shortfall(resources, needs.nodes, replace(self._cluster, nodes=tuple(self._not_excluded())))

    def defects(self, needs: Resources) -> list[str]:
        """What is wrong with the nodes that such a trial would use."""
        resources = self.resources_for(needs)
        return [machine.defect for machine in self._cluster.nodes if machine.defect and _Room(machine).fits(resources)]

    def has_room(self) -> bool:
        outstanding = len(self._waiting) + len(self._running)
        if not outstanding:
            return True
        if self._parallel and outstanding >= self._parallel:
            return False
        if self._cluster.may_grow and len(self._waiting) < (self._parallel or _ASK_AUTOSCALER_FOR):
            return True
        if len(self._waiting) >= _LOOKAHEAD:
            return False
        closed: set[str] = set()
        for trial in self._waiting.values():
            closed.update(self._reserved_for(trial, closed))
        return any(self._find_room(self.resources_for(needs), needs.nodes, closed) for needs in self.shapes)

    def add(self, job: Job) -> None:
        self.shapes.add(job.resources)
        self._arrivals += 1
        self._waiting[job.number] = _Trial(job, self.resources_for(job.resources), self._arrivals)

    def launches(self) -> list[Launch]:
        """Take room for every waiting trial that can start now."""
        launches = []
        closed: set[str] = set()
        for trial in list(self._waiting.values()):
            if self._parallel and len(self._running) >= self._parallel:
                break
            trial.nodes = self._find_room(trial.resources, trial.job.resources.nodes, closed | self._away(trial))
            if not trial.nodes:
                closed.update(self._reserved_for(trial, closed))
                continue
            for node in trial.nodes:
                self._room(node).take(trial.resources)
            self._running[trial.job.number] = self._waiting.pop(trial.job.number)
            log.debug("trial %d takes %s on %s", trial.job.number, trial.resources, trial.nodes)
            pinned = bool(self._excluded or self._away(trial))
            launches.append(
                Launch(trial.job, trial.resources, trial.nodes, self._threads(trial), pinned, self._excluded)
            )
        return launches

    def _away(self, trial: _Trial) -> set[str]:
        """The nodes that lack what the trial is to continue from, as long as those that have it are there."""
        home = set(self._homes.get(trial.job.folder, ()) if trial.job.resume else ())
        fits = all(node in self._nodes and _Room(self._nodes[node]).fits(trial.resources) for node in home)
        return self._nodes.keys() - home if home and fits else set()

    def demand(self) -> dict[int, list[dict[str, float]]]:
        waiting = self._waiting.items() if self._cluster.may_grow else ()
        return {number: [trial.resources] * trial.job.resources.nodes for number, trial in waiting}

    def move(self, number: int, nodes: tuple[str, ...], shares_folder: bool) -> None:
        trial = self._running[number]
        self._forget_rooms((*trial.nodes, *nodes))
        trial.nodes = nodes
        if not shares_folder:
            self._homes[trial.job.folder] = nodes

    def withdraw(self, number: int) -> bool:
        """Drop a trial if it is still waiting."""
        return self._waiting.pop(number, None) is not None

    def release(self, number: int) -> None:
        self._forget_rooms(self._running.pop(number).nodes)

    def requeue(self, number: int) -> None:
        """Put a launched trial back in its place in the queue."""
        self._waiting[number] = self._running[number]
        self._waiting = dict(sorted(self._waiting.items(), key=lambda item: item[1].arrival))
        self.release(number)

    def _forget_rooms(self, nodes: Iterable[str]) -> None:
        for node in nodes:
            self._rooms.pop(node, None)

    def _room(self, node: str) -> _Room:
        if node not in self._rooms:
            self._rooms[node] = self._room_before(node, math.inf)
        return self._rooms[node]

    def _room_before(self, node: str, arrival: float) -> _Room:
        here = (trial for trial in self._running.values() if node in trial.nodes and trial.arrival < arrival)
        return _Room(self._nodes[node], (trial.resources for trial in here))

    def _find_room(self, resources: Mapping[str, float], count: int, closed: set[str]) -> tuple[str, ...]:
        """Nodes with the fewest spare GPUs come first, which keeps whole nodes free for wide trials."""
        roomy = [node for node in self._nodes if node not in closed and self._room(node).fits(resources)]
        roomy.sort(key=lambda node: self._room(node).spare)
        return tuple(roomy[:count]) if len(roomy) >= count else ()

    def _reserved_for(self, trial: _Trial, closed: set[str]) -> list[str]:
        closed = closed | self._away(trial)
        open_nodes = (node for node in self._nodes if node not in closed)
        nodes = [node for node in open_nodes if self._room_before(node, trial.arrival).fits(trial.resources)]
        return nodes[: trial.job.resources.nodes] if len(nodes) >= trial.job.resources.nodes else []

    def _threads(self, trial: _Trial) -> int:
        """A fair share of the node's cores, for each of the processes that a trial usually has: one a GPU."""
        needs, machine = trial.job.resources, self._nodes[trial.nodes[0]]
        cores = machine.resources.get("CPU", 1)
        if needs.cpus is not None:
            share = needs.cpus
        elif needs.gpus:
            share = cores * min(needs.gpus, 1) / machine.resources["GPU"]
        else:
            share = cores / self._parallel if self._owns_cpus and self._parallel else 1
        return max(1, int(share + _SLACK))


def _shortfall(resources: Mapping[str, float], nodes: int, cluster: ClusterState) -> str:
    machines = (*cluster.nodes, *cluster.on_demand)
    resources = {name: amount for name, amount in resources.items() if (name, amount) != ("CPU", _SLIVER)}
    wanted = f"A trial needs {_listed(resources, resources)}" + (f" on each of {nodes} nodes" if nodes > 1 else "")
    kinds = [_listed(resources, machine.resources) for machine in cluster.nodes]
    offers = [f"{_nodes(kinds.count(kind))} with {kind}" for kind in dict.fromkeys(kinds)]
    offers += [f"up to {_nodes(kind.count)} with {_listed(resources, kind.resources)}" for kind in cluster.on_demand]
    message = f"{wanted}, but the cluster has {'; '.join(offers) or 'no nodes'}."
    if any(name.startswith("accelerator_type:") for name in resources):
        types = {name.partition(":")[2] for m in machines for name in m.resources if name.startswith("accelerator_")}
        message += f" Its accelerator types: {', '.join(sorted(types)) or 'none'}."
    if any(machine.resources.get("GPU") and not machine.resources.get("CPU") for machine in machines):
        message += " A node with no CPUs gets no trials."
    return message + " Change `resources`, or use another cluster."


def _nodes(count: int) -> str:
    return "1 node" if count == 1 else f"{count} nodes"


def _listed(names: Sequence[str] | Mapping[str, float], amounts: Mapping[str, float]) -> str:
    def phrase(name: str) -> str:
        amount = amounts.get(name, 0)
        if name.startswith("accelerator_type:"):
            return f"{'an' if amount else 'no'} accelerator of type {name.partition(':')[2]}"
        return f"{amount:g} {name}{'s' if name in ('CPU', 'GPU') and amount != 1 else ''}"

    return " and ".join(map(phrase, names))
