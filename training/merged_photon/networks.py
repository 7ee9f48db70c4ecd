"""The three networks. Each takes unscaled inputs and returns GeV."""

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...models.merged_photon.features import HIT_FEATURES, SUMMARY_FEATURES
from ...models.model import Model

COVERAGE = 0.6827


class MassNetwork(nn.Module):
    """`forward` returns the outputs named in `outputs`, each (n,)."""

    outputs: tuple[str, ...] = ("mass",)

    def loss(self, inputs: dict[str, Tensor], label: Tensor) -> Tensor:
        """The paper's: the mean absolute error, which makes the output the median of the masses that fit an input."""
        return functional.l1_loss(self(**inputs)[0], label)


class Standardise(nn.Module):
    mean: Tensor
    scale: Tensor

    def __init__(self, mean: Tensor, scale: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", mean)
        self.register_buffer("scale", scale)

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.scale


class Head(nn.Linear):
    """A last layer in float32, also under autocast: bfloat16 would round a mass of 1 GeV by 4 MeV."""

    def forward(self, hidden: Tensor) -> Tensor:
        with torch.autocast(hidden.device.type, enabled=False):
            return super().forward(hidden.float())


class SparseNetwork(MassNetwork):
    """Encodes each hit alone, keeps the largest value of each code, and reads those beside the image's summary.

    It learns the mass twice, as a number and as a histogram. The histogram can hold two hypotheses at once (a soft
    second photon, or a conversion's electron), which teaches the shared layers more than the absolute error does.
    Decays above the range teach only `heavy`, the probability of being one.
    """

    outputs = ("mass", "uncertainty", "heavy")
    edges: Tensor
    calibration: Tensor
    CODE, WIDTH, BINS = 64, 128, 48

    def __init__(self, summaries: Tensor, *, low: float, high: float) -> None:
        """`summaries` is a sample of that input. Labels run from `low` to `high`."""
        super().__init__()
        self.standardise = Standardise(summaries.mean(0), summaries.std(0) + 0.03)
        # Without biases, the zeros that pad an image stay zeros.
        self.encoder = nn.Sequential(
            nn.Linear(HIT_FEATURES, self.CODE, bias=False),
            nn.ReLU(inplace=True),
            nn.Linear(self.CODE, self.CODE, bias=False),
        )
        self.stem = nn.Linear(SUMMARY_FEATURES + self.CODE, self.WIDTH)
        self.blocks = nn.ModuleList(nn.Linear(self.WIDTH, self.WIDTH) for _ in range(2))
        self.head = Head(self.WIDTH, 3 + self.BINS)
        self.middle, self.unit = (low + high) / 2, (high - low) / 2
        self.bin_width = (high - low) / (self.BINS - 4)
        self.register_buffer("edges", low + self.bin_width * torch.arange(-2, self.BINS - 1))
        self.register_buffer("calibration", torch.ones(()))

    def _heads(self, hits: Tensor, summary: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        codes = self.encoder(hits)
        # `max` has the faster gradient, and `amax` the faster ONNX graph.
        pooled = codes.max(1).values if self.training else codes.amax(1)
        hidden = functional.silu(self.stem(torch.cat([self.standardise(summary), 2 * pooled.relu()], 1)))
        for block in self.blocks:
            hidden = hidden + functional.silu(block(hidden))
        heads = self.head(hidden)
        number, uncertainty = self.middle + self.unit * heads[:, 0], 0.25 * self.unit * functional.softplus(heads[:, 1])
        return number, uncertainty, heads[:, 2], heads[:, 3:]

    def start_from(self, model: Model) -> None:
        """Take the weights and the input scaling of an exported network."""
        stored = {
            one.name: onnx.numpy_helper.to_array(one) for one in onnx.load_from_string(model.content).graph.initializer
        }
        names = [*(name for name, _ in self.named_parameters()), "standardise.mean", "standardise.scale"]
        self.load_state_dict({name: torch.tensor(stored[name]) for name in names}, strict=False)

    def _mass(self, number: Tensor, logits: Tensor) -> Tensor:
        """The mean of the number and of the histogram's median."""
        shares = logits.softmax(1)
        below_median = ((0.5 - shares.cumsum(1)) / (shares + 1e-9) + 1).clamp(0, 1)
        return (number + self.edges[0] + self.bin_width * below_median.sum(1)) / 2

    def forward(self, hits: Tensor, summary: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        number, uncertainty, heavy, logits = self._heads(hits, summary)
        return self._mass(number, logits), self.calibration * uncertainty, heavy.sigmoid()

    def loss(self, inputs: dict[str, Tensor], label: Tensor) -> Tensor:
        number, uncertainty, heavy, logits = self._heads(**inputs)
        is_heavy = (label > self.middle + self.unit + 1e-6).float()
        blurred = torch.special.ndtr((self.edges - label[:, None]) / (0.75 * self.bin_width)).diff()
        excess = (self._mass(number.detach(), logits.detach()) - label).abs() - uncertainty
        # The quantile loss, for decays alone: a photon's label is no mass to be covered.
        quantile = torch.maximum(COVERAGE * excess, (COVERAGE - 1) * excess) * (label > 0)
        of_mass = ((number - label).abs() + quantile) / self.unit
        of_mass = of_mass + functional.cross_entropy(logits, blurred, reduction="none")
        return (of_mass * (1 - is_heavy)).mean() + 0.3 * functional.binary_cross_entropy_with_logits(heavy, is_heavy)


class Residual(nn.Module):
    def __init__(self, channels_in: int, channels: int) -> None:
        super().__init__()
        stride = channels // channels_in
        self.first = nn.Conv2d(channels_in, channels, 3, stride, padding=1)
        self.second = nn.Conv2d(channels, channels, 3, padding=1)
        self.skip = nn.Conv2d(channels_in, channels, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, image: Tensor) -> Tensor:
        return functional.relu(self.second(self.first(image).relu_()) + self.skip(image), inplace=True)


class ResNet(MassNetwork):
    """The paper's network, with its 85,459 parameters."""

    seed_scale: Tensor
    ENERGY_SCALE = 25.0

    def __init__(self, *, max_mass: float) -> None:
        super().__init__()
        widths = (16, 16, 16, 16, 32, 32, 32, 32)
        self.body = nn.Sequential(nn.Conv2d(2, 16, 7, padding=1), nn.ReLU(), *map(Residual, widths, widths[1:]))
        self.head = Head(34, 1)
        self.max_mass = max_mass
        self.register_buffer("seed_scale", torch.tensor([360.0, 170.0]))

    def forward(self, image: Tensor, seed: Tensor) -> tuple[Tensor]:
        if self.training:
            image = image.contiguous(memory_format=torch.channels_last)
        pooled = functional.adaptive_max_pool2d(self.body(image / self.ENERGY_SCALE), 1).flatten(1)
        return (self.max_mass * self.head(torch.cat([pooled, seed / self.seed_scale], 1))[:, 0],)


class PhotonNetwork(MassNetwork):
    """The paper's three hidden layers of 128."""

    def __init__(self, mean: Tensor, scale: Tensor, *, max_mass: float) -> None:
        super().__init__()
        hidden = (layer for width in (len(mean), 128, 128) for layer in (nn.Linear(width, 128), nn.ReLU()))
        self.body = nn.Sequential(Standardise(mean, scale), *hidden)
        self.head = Head(128, 1)
        self.max_mass = max_mass

    def forward(self, variables: Tensor) -> tuple[Tensor]:
        return (self.max_mass * self.head(self.body(variables))[:, 0],)
