"""Try a user's modules before training, so that a mistake is named at once."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from cnpserve.errors import InvalidError

_BATCH, _POINTS, _TARGETS = 3, 7, 11


def _shapes(values: Any) -> str:
    if isinstance(values, tuple | list):
        return " and ".join(map(_shapes, values))
    return str(list(values.shape)) if isinstance(values, Tensor) else type(values).__name__


def _called(module: nn.Module, form: str, *given: Tensor) -> Any:
    try:
        return module(*given)
    except Exception as error:
        raise InvalidError(
            f"{form} failed on float32 tensors of the shapes {_shapes(given)}: {error}"
        ) from error


def _stands_alone(answer: Callable[[slice, slice], Tensor]) -> bool:
    """Whether the answer for one row of one task is the same without the other rows and tasks."""
    one, every = slice(1, 2), slice(None)
    together = answer(every, every)[one]
    return bool((together[:, one] - answer(one, one)).abs().max() <= 1e-4 * together.abs().max())


def require_positive(sd: Tensor) -> None:
    if (sd < 0).any():
        raise InvalidError(
            "The decoder gave a negative sd. Pass it through softplus or exp, and return the mean "
            "first."
        )


def _checked_codes(encoder: nn.Module, x: Tensor, y: Tensor) -> Tensor:
    form = "encoder(x, y)"
    codes = _called(encoder, form, x, y)
    if not isinstance(codes, Tensor) or codes.ndim != 3 or codes.shape[:2] != x.shape[:2]:
        raise InvalidError(
            f"{form} gave {_shapes(codes)} for {_shapes((x, y))}. It must give a code for each "
            "point, [batch, points, width]. The mean is taken for you."
        )
    if not codes.isfinite().all():
        raise InvalidError(
            f"{form} gave NaN or infinity. x and y are standardised, so some are < 0."
        )
    if not _stands_alone(lambda task, row: _called(encoder, form, x[task, row], y[task, row])):
        raise InvalidError(
            "The encoder's code of a point depends on the other points, or is random in eval mode. "
            "A session encodes each point as it comes, and keeps only the sum. Attend within a "
            "point, or in the decoder from each target to parts of r."
        )
    return codes


def _check_decoder(decoder: nn.Module, r: Tensor, x: Tensor, outputs: int) -> None:
    form, count = "decoder(r, count, x)", torch.full((_BATCH, 1, 1), float(_POINTS))
    # The first task stands for an empty session.
    r[0], count[0] = 0, 0
    found, wanted = _called(decoder, form, r, count, x), [_BATCH, _TARGETS, outputs]
    if not isinstance(found, tuple | list) or _shapes(found) != f"{wanted} and {wanted}":
        raise InvalidError(
            f"{form} gave {_shapes(found)} for {_shapes((r, count, x))}. It must give a mean and "
            f"an sd, each [batch, targets, outputs], here {wanted}."
        )
    if not all(part.isfinite().all() for part in found):
        raise InvalidError(f"{form} gave NaN or infinity. In an empty session, r and count are 0.")
    require_positive(found[1])

    def answer(task: slice, row: slice) -> Tensor:
        return torch.cat(_called(decoder, form, r[task], count[task], x[task, row]), 2)

    if not _stands_alone(answer):
        raise InvalidError(
            "The decoder's answer at a target depends on the other targets or tasks, or is random "
            "in eval mode. Attend from each target to parts of r, with batch_first=True."
        )


def require_both(encoder: object, decoder: object) -> None:
    if encoder is None and decoder is None:
        return
    if not (isinstance(encoder, nn.Module) and isinstance(decoder, nn.Module)):
        raise InvalidError(
            "Give both encoder and decoder, each an instance of torch.nn.Module, or neither."
        )


@torch.no_grad()
def require_form(encoder: nn.Module, decoder: nn.Module, inputs: int, outputs: int) -> int:
    """The width of the code, if both modules are now of the form that a session needs."""
    generator = torch.Generator().manual_seed(0)
    x, y, targets = (
        torch.randn(_BATCH, *shape, generator=generator)
        for shape in ((_POINTS, inputs), (_POINTS, outputs), (_TARGETS, inputs))
    )
    codes = _checked_codes(encoder.cpu().eval(), x, y)
    _check_decoder(decoder.cpu().eval(), codes.mean(1, keepdim=True), targets, outputs)
    return codes.shape[2]


@torch.no_grad()
def checked_width(encoder: nn.Module, decoder: nn.Module, inputs: int, outputs: int) -> int:
    """The same for untrained modules, where a gate that starts at zero may hide a fault."""
    require_form(encoder, decoder, inputs, outputs)
    shut = [each for each in (*encoder.parameters(), *decoder.parameters()) if not each.any()]
    shut = [each for each in shut if each.requires_grad]
    generator = torch.Generator().manual_seed(0)
    try:
        for parameter in shut:
            parameter.uniform_(0.02, 0.1, generator=generator)
        return require_form(encoder, decoder, inputs, outputs)
    finally:
        for parameter in shut:
            parameter.zero_()
