"""Image completion on the test set: the paper's table, and its claims as numbers."""

from collections.abc import Callable

import numpy as np

from cnpserve.core.arrays import Floats, Ints
from cnpserve.core.model import Model
from cnpserve.core.suggestions import SuggestionsRequest
from cnpserve.core.values import lattice
from cnpserve.markdown import table
from cnpserve_training.evaluation import image_baselines, image_figures
from cnpserve_training.evaluation.base import SEED, Report, Served, Setup, covered
from cnpserve_training.tasks import datasets

_BUDGETS = (5, 10, 20, 40, 80)


class Study:
    """A model and test images [images, pixels, channels]."""

    def __init__(self, model: Model, images: Floats) -> None:
        self.served, self.images, self.side = Served(model), images, round(images.shape[1] ** 0.5)
        self.pixels = lattice([np.arange(float(self.side))] * 2)
        self.rng = np.random.default_rng(SEED)

    def random(self, count: int) -> Ints:
        return self.rng.permutation(len(self.pixels))[:count]

    def complete(self, seen: Ints, values: Floats) -> tuple[Floats, Floats]:
        mean, sd = self.served(self.pixels[seen], values, self.pixels)
        return mean.clip(0, 1), sd

    def baselines(self, training: Floats) -> dict[str, image_baselines.Completer]:
        return {
            "kNN": image_baselines.nearest_neighbours(training),
            "GP": image_baselines.gaussian_process(training, self.pixels),
            "linear Gaussian": image_baselines.linear_gaussian(training),
        }

    def errors(self, baselines: dict[str, image_baselines.Completer]) -> Report:
        name = self.served.engine.manifest.name
        methods = baselines | {name: lambda seen, values: self.complete(seen, values)[0]}
        columns = {}
        for order in ("random", "ordered"):
            for count in (n for n in (10, 100, 1000) if n < len(self.pixels)):
                # Conditioning on thousands of values is slow, so that column has fewer images.
                images = self.images[: 20 if count > 100 else None]
                seen = [
                    self.random(count) if order == "random" else np.arange(count) for _ in images
                ]
                pairs = list(zip(seen, images, strict=True))
                columns[f"{order} {count}"] = [
                    float(np.mean([(method(at, image[at]) - image) ** 2 for at, image in pairs]))
                    for method in methods.values()
                ]
        rows = [
            [name, *(f"{column[row]:.3g}" for column in columns.values())]
            for row, name in enumerate(methods)
        ]
        quality = {f"mse_{name.replace(' ', '_')}": column[-1] for name, column in columns.items()}
        return Report([table([f"MSE, {len(self.images):,} images", *columns], rows)], quality)

    def claims(self, average: Floats) -> str:
        corner = self.complete(np.array([0]), average[:1])[0]
        rows = [
            ["MSE to the average image, from one corner pixel", np.mean((corner - average) ** 2)],
            ["the same for a test image", np.mean((self.images - average) ** 2)],
        ]
        for count in (10, 100, 400):
            at_edges, elsewhere, coverage = [], [], []
            for image in self.images[:100]:
                hidden = np.ones(len(image), bool)
                hidden[seen := self.random(count)] = False
                mean, sd = self.complete(seen, image[seen])
                slope = np.hypot(*np.gradient(image.mean(1).reshape(self.side, -1))).ravel()
                edge = slope > np.quantile(slope, 0.85)
                at_edges.append(np.mean(sd[edge & hidden] ** 2))
                elsewhere.append(np.mean(sd[~edge & hidden] ** 2))
                coverage.append(covered(mean[hidden], sd[hidden], image[hidden]))
            ratio = np.mean(at_edges) / np.mean(elsewhere)
            rows.append([f"variance at edges / elsewhere, from {count} pixels", ratio])
            rows.append([f"90% coverage, from {count} pixels", np.mean(coverage)])
        return table(["claim", "measured"], [[name, f"{value:.3g}"] for name, value in rows])

    def most_uncertain(self, image: Floats) -> Ints:
        """The paper's rule: again and again, the unseen pixel of highest variance."""
        seen = np.zeros(0, np.int64)
        while len(seen) < _BUDGETS[-1]:
            sd = self.complete(seen, image[seen])[1].mean(1)
            sd[seen] = -1
            seen = np.append(seen, sd.argmax())
        return seen

    def suggested(self, image: Floats) -> Ints:
        """Unseen pixels in the order that `suggestions` asks for: one at a time, then five."""
        seen = np.zeros(0, np.int64)
        while len(seen) < _BUDGETS[-1]:
            state = self.served.state(self.pixels[seen], image[seen])
            unseen = np.delete(self.pixels, seen, 0).tolist()
            request = SuggestionsRequest(count=1 if len(seen) < 20 else 5, candidates=unseen)
            picks = np.asarray(request.answer(state)["x"])
            seen = np.append(seen, (picks @ [self.side, 1]).astype(np.int64))
        return seen

    def choosing(self) -> dict[str, Floats]:
        """The MSE after each budget of pixels, by how they were chosen."""

        def errors(image: Floats, seen: Ints) -> list[float]:
            means = (self.complete(seen[:n], image[seen[:n]])[0] for n in _BUDGETS)
            return [float(np.mean((mean - image) ** 2)) for mean in means]

        ways: dict[str, Callable[[Floats], Ints]] = {
            "most uncertain": self.most_uncertain,
            "suggested": self.suggested,
            "random": lambda _: self.random(_BUDGETS[-1]),
        }
        return {
            way: np.mean([errors(image, choose(image)) for image in self.images[:50]], 0)
            for way, choose in ways.items()
        }

    def samples(self, seen: Ints, image: Floats, count: int) -> Floats:
        state = self.served.state(self.pixels[seen], image[seen])
        drawn: Floats = state.samples(self.pixels, count, 0)["samples"]
        return drawn.reshape(count, *image.shape)

    def agreement(self) -> str:
        rows = []
        for count in (1, 10, 40, 100, 400):
            drawn = np.stack([self.samples(self.random(count), im, 8) for im in self.images[:100]])
            error = np.mean((drawn - self.images[:100, None]) ** 2)
            rows.append([count, f"{drawn.var(1, ddof=1).mean():.4f}", f"{error:.4f}"])
        return table(["pixels", "variance between samples", "MSE of a sample"], rows)


def evaluate(model: Model, setup: Setup, recipe: str) -> Report:
    faces = datasets.celeba if "celeba" in recipe else datasets.fairface
    read = datasets.mnist if recipe.startswith("digits") else faces
    training, test = (
        images.reshape(len(images), -1, images.shape[3]) / np.float32(255)
        for images in (read(setup.data, False), read(setup.data, True)[: setup.tasks or 300])
    )
    study = Study(model, test)
    # Every model meets the same contexts, so variants do without the slow baselines.
    variant = recipe.endswith(("-paper", "-latent"))
    report = study.errors({} if variant else study.baselines(training))
    report.tables.append(study.claims(training.mean(0)))
    setup.save(image_figures.completions(study), "completion")
    if model.manifest.family == "latent":
        report.tables.append(study.agreement())
        setup.save(image_figures.samples(study), "samples")
    elif read is datasets.mnist:
        errors = study.choosing()
        rows = [[way, *(f"{error:.4f}" for error in row)] for way, row in errors.items()]
        report.tables.append(table(["MSE after so many pixels", *map(str, _BUDGETS)], rows))
        setup.save(image_figures.choosing(_BUDGETS, errors), "choosing")
    else:
        setup.save(image_figures.halves(study), "halves")
    return report
