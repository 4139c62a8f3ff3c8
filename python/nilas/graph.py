"""A FalkorDB graph that is kept equal to tables."""

import json
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from nilas._ffi import Context, Json, StrPath, call_json, lib
from nilas._structs import GraphOptions

if TYPE_CHECKING:
    from nilas.warehouse import Warehouse


class Graph:
    """Made by `Warehouse.graph()`; or directly, for a mapping that takes its tables by path."""

    def __init__(
        self,
        mapping: StrPath | Mapping[str, object],
        *,
        url: str | None = None,
        name: str | None = None,
        ledger: StrPath | None = None,
        warehouse: "Warehouse | None" = None,
    ) -> None:
        self._warehouse = warehouse
        self._options: dict[str, object] = {
            "url": url,
            "graph": name,
            "ledger": ledger,
            "ref": warehouse and warehouse.ref,
        }
        if isinstance(mapping, Mapping):
            self._options["mapping_yaml"] = json.dumps(mapping, ensure_ascii=False, indent=1)  # JSON is YAML.
        else:
            self._options["mapping"] = mapping

    def _call(self, function: Callable[..., int], **options: bool) -> Json:
        warehouse = self._warehouse
        with Context(warehouse._threads if warehouse else None) as context:
            return call_json(
                function, context, warehouse and warehouse._handle, GraphOptions(**self._options, **options)
            )

    def sync(self, *, full: bool = False, rebind: bool = False, dry_run: bool = False) -> Json:
        """Sends what changed since the last sync."""
        return self._call(lib.nilas_graph_sync, full=full, rebind=rebind, dry_run=dry_run)

    def status(self) -> Json:
        return self._call(lib.nilas_graph_status)

    def verify(self) -> Json:
        """Raises CheckFailedError, whose `result` has examples, if graph and tables differ."""
        return self._call(lib.nilas_graph_verify)

    def drop(self) -> Json:
        return self._call(lib.nilas_graph_drop)
