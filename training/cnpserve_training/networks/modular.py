"""Any encoder and decoder of the public form, as the graphs of a pooled model.

    encoder(x, y)           [batch, points, inputs], [batch, points, outputs] -> codes
    decoder(r, count, x)    [batch, 1, width], [batch, 1, 1], [batch, targets, inputs] -> mean, sd

The modules see standardised values in float32, for which ONNX Runtime has every operation. The
graphs around them take the user's own units in float64, so that a large offset loses no detail.
"""

import torch
from torch import Tensor, nn

from cnpserve_training.networks.base import Network
from cnpserve_training.networks.gated import GatedDecoder, GatedEncoder

_MOST_DEVIATIONS = 100.0
"""Values are clipped this far out, which bounds a code and so keeps every retraction clean."""
_LEAST_SD = 1e-4
_PROBED = 5


class Units(nn.Module):
    mean: Tensor
    sd: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size, dtype=torch.float64))
        self.register_buffer("sd", torch.ones(size, dtype=torch.float64))

    def fit(self, values: Tensor) -> None:
        """values is [points, size]."""
        spread = values.std(0)
        self.mean.copy_(values.mean(0))
        self.sd.copy_(spread.where(spread > 0, 1))

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.mean) / self.sd).float().clamp(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)


class EncoderGraph(nn.Module):
    output_names = ("codes",)
    probed: Tensor

    def __init__(self, module: nn.Module, x: Units, y: Units, width: int) -> None:
        super().__init__()
        self.module, self.x, self.y = module, x, y
        self.register_buffer("probed", torch.zeros(_PROBED, width))

    def forward(self, x: Tensor, y: Tensor) -> Tensor:
        """x [points, inputs] and y [points, outputs] to codes [points, width]."""
        codes: Tensor = self.module(self.x(x)[None], self.y(y)[None])
        return codes[0].double()


class DecoderGraph(nn.Module):
    probed: Tensor

    def __init__(self, module: nn.Module, x: Units, y: Units, most_points: int) -> None:
        super().__init__()
        self.module, self.x, self.y, self.most_points = module, x, y, most_points
        self.register_buffer("probed", torch.zeros(_PROBED, 2 * len(y.mean)))

    def standard(self, sums: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The module's own answer, from sums [batch, 1, 1 + width] and targets [batch, m, inputs].

        It is never told of more points than it was trained on.
        """
        count = sums[..., :1].float()
        r = sums[..., 1:].float() / count.clamp(min=1)
        mean, sd = self.module(r, count.clamp(max=self.most_points), self.x(targets))
        return mean, sd

    def forward(self, sums: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """sums [1, 1 + width], count first, to mean and sd [targets, outputs] in y's units."""
        mean, sd = self.standard(sums[None], targets[None])
        return self.y.mean + self.y.sd * mean[0].double(), self.y.sd * floored(sd[0]).double()


def floored(sd: Tensor) -> Tensor:
    return sd.clamp(min=0) + _LEAST_SD


class ModularNetwork(Network):
    encoder: EncoderGraph
    decoder: DecoderGraph
    dtype = torch.float64
    casts_inputs = True

    def __init__(
        self,
        inputs: int,
        outputs: int,
        width: int,
        most_points: int,
        encoder: nn.Module | None = None,
        decoder: nn.Module | None = None,
    ) -> None:
        """Without modules, it has our own."""
        x, y = Units(inputs), Units(outputs)
        super().__init__(
            EncoderGraph(
                GatedEncoder(inputs, outputs) if encoder is None else encoder, x, y, width
            ),
            DecoderGraph(
                GatedDecoder(inputs, outputs) if decoder is None else decoder, x, y, most_points
            ),
            inputs=inputs,
            outputs=outputs,
            width=width,
            most_points=most_points,
        )
        if encoder is not None:
            self.arguments["modules"] = [type(encoder).__name__, type(decoder).__name__]

    @torch.no_grad()
    def _probe(self) -> tuple[Tensor, Tensor]:
        """Codes and standardised answers at a few fixed points."""
        self.eval()
        steps = torch.arange(_PROBED, dtype=torch.float64)[:, None]
        x, y = (
            units.mean + units.sd * (pace * steps + torch.arange(len(units.mean))).sin()
            for units, pace in ((self.encoder.x, 1), (self.encoder.y, 2))
        )
        codes = self.encoder(x, y)
        sums = nn.functional.pad(codes, (1, 0), value=1.0).sum(0)
        return codes.float(), torch.cat(self.decoder.standard(sums[None, None], x[None]), 2)[0]

    def seal(self) -> None:
        """Keep what the modules compute beside their weights, which do not hold a user's code.

        So the encoder's hash changes with that code, and other code is noticed on loading.
        """
        self.encoder.probed, self.decoder.probed = self._probe()

    def is_as_sealed(self) -> bool:
        pairs = zip(self._probe(), (self.encoder.probed, self.decoder.probed), strict=True)
        return all(
            now.shape == then.shape and torch.allclose(now, then, 1e-3, 1e-4) for now, then in pairs
        )
