"""The results file, which is saved after every measurement."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from . import BenchError
from .catalog import Settings

FORMAT = 1
MESH = "mesh"


@dataclass
class Cell:
    """One engine on one workload."""

    # Tokens a second, one for each round.
    speeds: list[float] = field(default_factory=list)
    # Why the speeds do not count.
    error: str | None = None
    # For a peer: the settings that won, each one tried with its speed or error, and see agreement.py.
    settings: Settings | None = None
    trials: list[dict[str, Any]] = field(default_factory=list)
    distance: float | None = None
    # For mesh: what mesh-bench says of its digest, and its ceiling in each round, in tokens a second.
    digest: str | None = None
    checked: bool | None = None
    ceilings: list[float] = field(default_factory=list)

    @property
    def counts(self) -> bool:
        return bool(self.speeds) and self.error is None


@dataclass
class Row:
    title: str
    precision: str
    version: str | None
    tolerance: float | None = None
    skipped: str | None = None
    cells: dict[str, Cell] = field(default_factory=dict)


@dataclass
class Results:
    gpu: bool
    threads: int
    model: str
    date: str
    workloads: list[str]
    # What mesh-bench says of the machine, in each round.
    machine: list[dict[str, Any]] = field(default_factory=list)
    rows: dict[str, Row] = field(default_factory=dict)

    @property
    def heading(self) -> str:
        machine = self.machine[0] if self.machine else {"device": "unknown"}
        if self.gpu:
            return f"GPU: {machine['device']}"
        details = [machine["device"], machine.get("isa"), f"{self.threads} thread{'s' * (self.threads > 1)}"]
        return f"CPU: {', '.join(filter(None, details))}"

    def cell(self, row: str, workload: str) -> Cell:
        """An empty cell for what was not run."""
        return self.rows[row].cells.get(workload, Cell()) if row in self.rows else Cell()

    def narrowed(self, peers: list[str] | None, workloads: list[str] | None) -> "Results":
        """None keeps them all."""
        rows = {name: row for name, row in self.rows.items() if not peers or name in [MESH, *peers]}
        return replace(self, rows=rows, workloads=[w for w in self.workloads if w in (workloads or [w])])

    def save(self, path: Path) -> None:
        partial = path.with_name(path.name + ".partial")
        partial.write_text(json.dumps({"format": FORMAT, **asdict(self)}, indent=1) + "\n")
        partial.replace(path)


def load_results(path: Path) -> Results:
    try:
        fields = json.loads(path.read_text())
        if fields.pop("format") != FORMAT:
            raise ValueError(f"its format is not {FORMAT}")
        for row in fields["rows"].values():
            row["cells"] = {name: Cell(**cell) for name, cell in row["cells"].items()}
        return Results(**{**fields, "rows": {name: Row(**row) for name, row in fields["rows"].items()}})
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise BenchError(f"{path} is not a results file of bench-peers: {error}") from error
