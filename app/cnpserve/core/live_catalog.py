"""A catalog that follows its folder, so that a service takes up new models with no restart."""

import logging
import threading
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

from cnpserve.core.catalog import Catalog, by_name
from cnpserve.core.families import family_of
from cnpserve.core.model import Model, OnnxGraph
from cnpserve.errors import ConflictError, InvalidError, NotFoundError

Found = TypeVar("Found")
Stamp = list[tuple[str, int, int, int]]
"""The name, size and times of change of each file that serving reads."""

_log = logging.getLogger("cnpserve.models")


class _Seen(NamedTuple):
    stamp: Stamp
    model: Model | None
    """As the folder was when it was last whole."""


def _stamp(folder: Path) -> Stamp:
    files = {file.name: file.stat() for file in [folder / "manifest.json", *folder.glob("*.onnx")]}
    return sorted(
        (name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in files.items()
    )


class LiveCatalog(Catalog):
    """It looks on disk at each `refresh`, and before it refuses a model. Threads may share it."""

    def __init__(self, folder: Path | None = None) -> None:
        # A mistake that is there from the start stops the service. A later one is only logged.
        Catalog(folder)
        super().__init__()
        self._folder, self._built_in = folder, self._versions
        self._seen: dict[Path, _Seen] = {}
        self._lock = threading.Lock()
        self.refresh()

    def _whole(self, folder: Path) -> Model:
        """A copy may bring the manifest first, so each graph must be there and must load."""
        model = Model.load(folder)
        family = family_of(model.manifest)
        if model.manifest.name in self._built_in:
            raise InvalidError("It has the name of a built-in model.")
        files = [folder / f"{graph}.onnx" for graph in {*family.graphs, *model.others}]
        # The smallest come first, as they fail soonest. None is kept, so that a version that
        # nothing uses takes no memory.
        for file in sorted(files, key=lambda file: file.stat().st_size):
            OnnxGraph(file).loaded  # noqa: B018
        return model

    def _looked_at(self, folder: Path) -> _Seen:
        stamp, known = [], self._seen.get(folder, _Seen([], None))
        try:
            if (stamp := _stamp(folder)) == known.stamp:
                return known
            model = self._whole(folder)
        except Exception as error:
            # ONNX Runtime's errors have no common class.
            _log.warning("%s is not whole or not sound, and is passed over: %s", folder, error)
            return _Seen(stamp, known.model)
        if (folder.parent.name, folder.name) != (model.manifest.name, model.manifest.version):
            _log.warning(
                "%s holds %s: the manifest names a model, and its folder does not",
                folder,
                model.reference,
            )
        _log.info("serving %s from %s", model.reference, folder)
        return _Seen(stamp, model)

    def refresh(self) -> None:
        """While the folder itself is missing, as a mount may be, its models stay."""
        if self._folder is None or not self._folder.is_dir():
            return
        with self._lock:
            before = [each.model for each in self._seen.values() if each.model]
            folders = sorted(path.parent for path in self._folder.glob("*/*/manifest.json"))
            self._seen = {folder: self._looked_at(folder) for folder in folders}
            if (models := [each.model for each in self._seen.values() if each.model]) != before:
                self._versions = self._built_in | by_name(models)
                self.generation += 1

    def _looking_again(self, look: Callable[[], Found]) -> Found:
        try:
            return look()
        except (NotFoundError, ConflictError):
            self.refresh()
            return look()

    def find(self, reference: str) -> Model:
        return self._looking_again(lambda: Catalog.find(self, reference))

    def compatible(self, reference: str, encoder: str) -> tuple[Model, Model | None]:
        return self._looking_again(lambda: Catalog.compatible(self, reference, encoder))
