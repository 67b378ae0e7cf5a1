"""What the back end, its Ray driver and the node tasks say to each other, besides the events."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from sweeps.core.job import Job, Resources
from sweeps.execution.worker.environment import Shell


class ClusterError(RuntimeError):
    """Ray is gone, or would not start. The message says why."""


@dataclass(frozen=True)
class RaySettings:
    """The back end's first message to a Ray driver."""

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
    name: str = ""  # of a live node, and of no other


@dataclass(frozen=True)
class ClusterState:
    nodes: tuple[Machine, ...]
    on_demand: tuple[Machine, ...] = ()
    may_grow: bool = False  # an autoscaler runs; an older one does not say what it could start


@dataclass(frozen=True)
class Refusal:
    """The Ray driver could not start or join Ray."""

    reason: str


@dataclass(frozen=True)
class Launch:
    job: Job
    resources: Mapping[str, float]  # on each node, by Ray's names
    nodes: tuple[str, ...]  # where the placement saw room
    threads: int
    pinned: bool = False  # Ray may not choose other nodes
    excluded: frozenset[tuple[str, str | None]] = frozenset()  # GPUs, each as its node's name and its own


@dataclass(frozen=True)
class Demand:
    """What waits for room, for an autoscaler to see: trial number -> its resources on each node."""

    bundles: Mapping[int, list[dict[str, float]]]


@dataclass(frozen=True)
class Placed:
    """Where Ray really put a trial."""

    number: int
    nodes: tuple[str, ...]
    shares_folder: bool


@dataclass(frozen=True)
class Recall:
    """Asks for a launch to be undone. It is sent back if the command had not started."""

    number: int


@dataclass(frozen=True)
class Assignment:
    """The argument of a node task: one node's part in a trial."""

    launch: Launch
    rank: int
    driver: tuple[str, int]
    ticket: bytes  # proves to the driver who is calling
    process_mark: str
    node_names: Mapping[str, str]  # by node id, of the nodes that have an excluded GPU
    reports_memory: bool
    shell: Shell
    marker: str | None  # a file in the trial's folder, seen only where that folder is shared; None: it is
    workdir_witness: tuple[str, int, int] | None  # see workdir_upload.witness; None: the workdir is shared
    uploaded_workdir: str | None = None  # relative to the runtime environment's folder


@dataclass(frozen=True)
class Hello:
    node_id: str
    address: str
    devices: tuple[str, ...]
    port: int
    shares_folder: bool


@dataclass(frozen=True)
class MemoryHeld:
    """By a trial's processes on one node."""

    share: float  # of the node's memory


@dataclass(frozen=True)
class NeedsWorkdir:
    """A node task's answer when its node cannot see the workdir and was sent no copy."""

    node_id: str


@dataclass(frozen=True)
class Go:
    """Every node of the trial is ready."""

    master_addr: str
    port: int
    files: Mapping[str, bytes] = field(default_factory=dict)  # of an earlier stretch, for a node that lacks them
