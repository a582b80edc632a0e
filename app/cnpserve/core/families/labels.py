"""Classifiers: a cell for each label. The frame lists the labels in the order of the cells."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from cnpserve.core import soundness
from cnpserve.core.arrays import Floats, Ints
from cnpserve.core.cancelling import checkpoint
from cnpserve.core.context import Context
from cnpserve.core.distributions import Categorical
from cnpserve.core.families.base import WRITING, Metadata
from cnpserve.core.families.fixed import FixedCells
from cnpserve.core.families.posterior import Posterior
from cnpserve.core.manifest import Manifest
from cnpserve.core.options import Strict
from cnpserve.core.summary import Summary
from cnpserve.core.values import LONGEST_LABEL
from cnpserve.errors import TooLargeError


class _Frame(Strict):
    labels: list[Annotated[str, Field(min_length=1, max_length=LONGEST_LABEL)]]


def _label_key(label: str) -> int:
    return int.from_bytes(hashlib.blake2b(label.encode(), digest_size=8).digest(), signed=True)


def _named(summary: Summary, labels: Sequence[str]) -> Summary:
    names = {_label_key(label): label for label in set(labels)}
    return replace(summary, frame={"labels": [names[key] for key in summary.keys[:, 0].tolist()]})


class Labels(FixedCells):
    points_at_once = 256
    point_ms = target_ms = 10.0
    code_tolerance = 1e-3

    @classmethod
    def capabilities(cls, manifest: Manifest) -> list[str]:
        return WRITING

    def _keys(self, context: Context) -> Ints:
        return np.array([_label_key(label) for label in context.labels], np.int64)

    def _codes(self, context: Context) -> Floats:
        return self.model.encoder(context.x)[0]

    def _encode(self, context: Context) -> Summary:
        return _named(super()._encode(context), context.labels)

    def _merge(self, parts: list[Summary]) -> Summary:
        labels = [label for part in parts for label in part.frame["labels"]]
        return _named(super()._merge(parts), labels)

    def check(self, summary: Summary, context: Context, allow_leap: bool) -> None:
        known, most = set(summary.frame.get("labels", ())), self.manifest.limits.labels or 0
        for index, label in enumerate(context.labels):
            known.add(label)
            if len(known) > most:
                raise TooLargeError(
                    f"y[{index}] would be label number {len(known)}, and this model holds at most "
                    f"{most}. Retract a label's examples, or use another session.",
                    "too_many_labels",
                )

    def require_sound(self, summary: Summary) -> None:
        from cnpserve.core.drawings import SIDE

        width = self.model.encoder(np.zeros((1, SIDE, SIDE)))[0].shape[1]
        self._require_cells(summary, width, self.manifest.limits.labels or 0)
        labels = soundness.checked_frame(summary, _Frame).labels
        keys = summary.keys[:, 0].tolist()
        named = len(labels) == len(keys) and list(map(_label_key, labels)) == keys
        soundness.require(named, "its labels are not those of its cells")

    def metadata(self, summary: Summary) -> Metadata:
        return summary.frame

    def admits(self, metadata: Metadata, context: Context) -> bool:
        return set(context.labels) <= set(metadata.get("labels", ()))

    def outdates_metadata(self, before: Summary, after: Summary) -> bool:
        """Other writers rely on knowing how many labels there are."""
        return len(after.keys) > len(before.keys)

    def condition(self, summary: Summary) -> Posterior:
        raise NotImplementedError

    def classify(self, summary: Summary, x: Floats) -> Categorical:
        held = summary.frame["labels"]
        labels, logits = sorted(held), []
        sums = summary.sums[[held.index(label) for label in labels]]
        for start in range(0, len(x), self.points_at_once):
            checkpoint()
            (codes,) = self.model.encoder(x[start : start + self.points_at_once])
            logits += self.model.decoder(sums, codes)
        return Categorical.from_logits(labels, np.concatenate(logits).astype(float))
