"""Find models on disk."""

from collections.abc import Iterable
from importlib import resources
from itertools import chain
from pathlib import Path

from cnpserve.core.families import family_of
from cnpserve.core.model import Model
from cnpserve.errors import ConflictError, InvalidError, NotFoundError


class Catalog:
    """The built-in models and those of one more folder, laid out as NAME/VERSION/."""

    generation = 0
    """It rises whenever the models change."""

    def __init__(self, folder: Path | None = None) -> None:
        built_in = Path(str(resources.files("cnpserve_models")))
        self._versions = by_name(_models_in(built_in))
        if folder is not None:
            if not folder.is_dir():
                raise InvalidError(f"The models folder {folder} does not exist.")
            own = by_name(_models_in(folder))
            if not own and any(folder.glob("*/manifest.json")):
                raise InvalidError(f"{folder} is one model. Give the folder above it.")
            if clash := own.keys() & self._versions.keys():
                raise InvalidError(
                    f"{folder / min(clash)} has the name of a built-in model. Train it again "
                    "under another name."
                )
            self._versions |= own

    def latest(self) -> list[Model]:
        return [versions[0] for _, versions in sorted(self._versions.items())]

    def _matching(self, reference: str) -> list[Model]:
        name, pinned, version = reference.partition("@")
        versions = self._versions.get(name, [])
        return [model for model in versions if not pinned or model.manifest.version == version]

    def find(self, reference: str) -> Model:
        """The model `name@version`, or the newest version of `name`."""
        if found := self._matching(reference):
            return found[0]
        known = ", ".join(model.reference for model in self.latest())
        raise NotFoundError(
            f"There is no model {reference[:80]!r}. Choose from: {known}.", "model_not_found"
        )

    def compatible(self, reference: str, encoder: str) -> tuple[Model, Model | None]:
        """The newest model under `reference` that can read the sums made by `encoder`.

        If it has to upgrade them, the model that made them comes second.
        """
        models = self._matching(reference)
        makers = [model for model in models if model.manifest.encoder == encoder]
        if heirs := [model for model in models if encoder in model.manifest.upgrades]:
            # A fine-tuned model upgrades sessions that were made under another name.
            every = chain.from_iterable(self._versions.values())
            makers += [model for model in every if model.manifest.encoder == encoder]
        if makers:
            return (heirs[0], makers[0]) if heirs else (makers[0], None)
        raise ConflictError(
            f"The session was made with a version of {reference!r} (encoder {encoder}) that is "
            "not installed. Install it again; the session has not been touched.",
            "model_unavailable",
        )


def _models_in(folder: Path) -> list[Model]:
    return [Model.load(path.parent) for path in folder.glob("*/*/manifest.json")]


def by_name(models: Iterable[Model]) -> dict[str, list[Model]]:
    """Models by name, newest first. One that needs a newer cnpserve is refused."""
    found: dict[str, list[Model]] = {}
    for model in sorted(models, key=lambda model: -int(model.manifest.version)):
        family_of(model.manifest)
        found.setdefault(model.manifest.name, []).append(model)
    return found
