"""What the executor, the gateway and the attempts say to each other, besides the events."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sweeps.core.job import Job, Resources
from sweeps.execution.worker.environment import Shell
from sweeps.execution.worker.link import Append as Append


class ClusterError(RuntimeError):
    """Ray is gone, or would not start. The message says why."""


@dataclass(frozen=True)
class RaySettings:
    """The executor's first message to a gateway."""

    address: str | None  # None: start an embedded Ray
    shell: Shell
    parallel: int | None
    needs_hint: tuple[Resources, ...]


@dataclass(frozen=True)
class Machine:
    """A live Ray node, or a kind of node of which an autoscaler may start `count`."""

    id: str
    resources: Mapping[str, float]
    count: int = 1
    defect: str = ""  # why it cannot run trials


@dataclass(frozen=True)
class ClusterState:
    nodes: tuple[Machine, ...]
    on_demand: tuple[Machine, ...] = ()
    may_grow: bool = False  # an autoscaler runs; an older one does not say what it could start


@dataclass(frozen=True)
class Refusal:
    """The gateway could not start or join Ray."""

    reason: str


@dataclass(frozen=True)
class Launch:
    job: Job
    resources: Mapping[str, float]  # on each node, by Ray's names
    nodes: tuple[str, ...]  # where the scheduler saw room
    threads: int


@dataclass(frozen=True)
class Demand:
    """What waits for room, for an autoscaler to see: trial number -> its resources on each node."""

    bundles: Mapping[int, list[dict[str, float]]]


@dataclass(frozen=True)
class Placed:
    """Where Ray really put a trial."""

    number: int
    nodes: tuple[str, ...]


@dataclass(frozen=True)
class Clearing:
    """A trial lost its worker, so Ray counts its GPUs as free while its processes are still ending."""

    number: int


@dataclass(frozen=True)
class Assignment:
    """The argument of an attempt: one node's part in a trial."""

    launch: Launch
    rank: int
    gateway: tuple[str, int]
    ticket: bytes  # proves to the gateway who is calling
    process_mark: str
    shell: Shell
    marker: str | None  # a file in the trial's folder, seen only where that folder is shared; None: it is
    workdir_witness: tuple[str, int, int] | None  # see shipping.witness; None: the workdir is shared
    shipped_workdir: str | None = None  # relative to the runtime environment's folder


@dataclass(frozen=True)
class Hello:
    node_id: str
    node_name: str
    address: str
    devices: tuple[str, ...]
    port: int
    shares_folder: bool


@dataclass(frozen=True)
class NeedsWorkdir:
    """An attempt's answer when its node cannot see the workdir and was sent no copy."""

    node_id: str


@dataclass(frozen=True)
class Go:
    """Every node of the trial is ready."""

    master_addr: str
    port: int
    files: Mapping[str, bytes] = field(default_factory=dict)  # of an earlier attempt, for a node that lacks them
