"""Clusters as Python values."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any

from . import _command


class Cluster(dict[str, Any]):
    """The checked description of a cluster, as its file would hold it. Pass it as `cluster`."""

    def __init__(
        self,
        source: str | os.PathLike[str] | Mapping[str, Any],
        *,
        nodes: int | None = None,
        devices_per_node: int | None = None,
        set: Mapping[str, Any] | None = None,
    ) -> None:
        """The source is a preset, a description, a cluster file or a file that tutti imports."""
        options = {"nodes": nodes, "devices_per_node": devices_per_node, "set": set}
        if isinstance(source, Mapping):
            text, _ = _command.output_of(["topo"], options | {"cluster": source})
        else:
            text, _ = _command.output_of(["topo"], options, arguments=[os.fspath(source)])
        super().__init__(json.loads(text))

    @classmethod
    def generate(cls, network: str, sizes: str | int, **options: Any) -> Cluster:
        """A network as a graph: `Cluster.generate("torus", "4x4", bandwidth="50GB/s")`."""
        arguments = ["generate", network, str(sizes)]
        return cls(json.loads(_command.output_of(["topo"], options, arguments)[0]))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a cluster file, a drawing if the name ends with .svg, or a SimGrid .xml."""
        _command.output_of(["topo"], {"cluster": self, "output": path})


def presets() -> _command.Results:
    """A row for each cluster that is built in."""
    return _command.Results(json.loads(_command.output_of(["topo"], {})[0])["presets"])
