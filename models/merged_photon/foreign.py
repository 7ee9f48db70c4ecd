"""Feeds an ONNX regressor that was trained elsewhere, from a description of its inputs."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from ...core.arrays import Array
from ...core.ecal import SEED, Images
from ...core.errors import ModelError
from ...core.ranges import Range
from ...core.settings import InputFile, Settings
from ..model import Model
from .dense import Channel, SeedInput, channel_images, seed_table

_TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(float16)": np.float16}
Positive = Annotated[float, Field(gt=0)]


class ForeignRegressor(Settings):
    """An ONNX mass regressor without a card. The defaults describe the paper's network."""

    file: InputFile
    size: int = Field(32, ge=1, le=32)
    """The side of its image, in crystals."""
    seed_index: int | None = Field(None, ge=0, le=16)
    """The seed's row and column in its image. By default (size - 1) // 2."""
    channels: tuple[Channel, ...] = Field(("et", "ez"), min_length=1)
    """Each crystal's energy, transverse energy or |E_z|, in order."""
    axes: Literal["channels_first", "channels_last", "flat"] = "channels_first"
    """`flat` is `channels_first` as one row per photon."""
    rows: Literal["eta", "phi"] = "eta"
    """What its image's rows follow."""
    normalise: Literal["none", "sum", "max"] = "none"
    """First, each image may be divided by its sum or its maximum."""
    energy_scale: Positive = 25.0
    """Then it is divided by this."""
    transform: Literal["none", "sqrt", "log1p"] = "none"
    """Last, this is applied."""
    seed_inputs: dict[SeedInput, Positive] = Field(default={"column": 360.0, "row": 170.0})
    """The entries of its second input, or its further inputs, in order and each with its divisor. `column` and `row`
    count from zero, and `eta` is the energy-weighted mean.
    `{}` for a network that takes only the image."""
    image_input: str | None = None
    """The name of the image input. By default the one with the most axes."""
    output: str | None = None
    """By default the first."""
    output_index: int | None = Field(None, ge=0)
    """Which value is the mass, if the output has several a photon."""
    output_scale: float = 1.6
    """The mass in GeV is the output times this, plus `output_offset`."""
    output_offset: float = 0.0
    output_is: Literal["mass", "mass_over_energy"] = "mass"
    """With the second, the output is also multiplied by the image's energy."""
    trained_et: Range = (15.0, 100.0)
    """GeV. Photons whose images hold another transverse energy are counted as outside the training range."""

    @model_validator(mode="after")
    def _window_fits(self) -> Self:
        if self.seed_index is not None and not self.size - 17 <= self.seed_index < self.size:
            raise ValueError("seed_index must be inside the image, and at most 16 crystals from either edge")
        return self

    def masses(self, model: Model, images: Images) -> Array:
        """GeV. A description that does not fit the network is refused."""
        declared = model.session.get_inputs()
        image = min(declared, key=lambda one: (one.name != self.image_input, -len(one.shape)))
        inputs = [image, *(one for one in declared if one.name != image.name)]
        described = [self._image(images)]
        if self.seed_inputs:
            table = seed_table(images, list(self.seed_inputs)) / np.array(list(self.seed_inputs.values()))
            parts = np.hsplit(table, table.shape[1]) if len(inputs) == 1 + table.shape[1] else [table]
            for one, part in zip(inputs[1:], parts, strict=False):
                described.append(part[:, 0] if len(one.shape) == part.shape[1] == 1 else part)
            described += parts[len(inputs) - 1 :]
        self._require_fit(model, inputs, described)
        names = [one.name for one in model.session.get_outputs()]
        if self.output not in (None, *names):
            raise ModelError(f"{model.origin} has no output called {self.output}, only {', '.join(names)}.")
        feeds = {one.name: array.astype(_TYPES[one.type]) for one, array in zip(inputs, described, strict=True)}
        outputs = model.run(feeds, batch=1 if inputs[0].shape[0] == 1 else 64)
        if len(images) == 0:
            return np.empty(0, np.float32)
        table = outputs[names.index(self.output or names[0])].reshape(len(images), -1)
        if table.shape[1] > 1 if self.output_index is None else table.shape[1] <= self.output_index:
            raise ModelError(
                f"{model.origin} gives {table.shape[1]} value(s) a photon. Set `output_index` to the mass's, from 0."
            )
        values = table[:, self.output_index or 0] * self.output_scale + self.output_offset
        return np.asarray(values * images.energy() if self.output_is == "mass_over_energy" else values, np.float32)

    def _image(self, images: Images) -> Array:
        # A seed at [16, 16] reaches one crystal beyond our window, which is taken as empty.
        padded = np.pad(channel_images(images, self.channels), ((0, 0), (0, 0), (1, 0), (1, 0)))
        start = SEED + 1 - ((self.size - 1) // 2 if self.seed_index is None else self.seed_index)
        image = padded[:, :, start : start + self.size, start : start + self.size]
        if self.rows == "phi":
            image = image.swapaxes(2, 3)
        if self.normalise != "none":
            reduce = np.add if self.normalise == "sum" else np.maximum
            image = image / np.maximum(reduce.reduce(image, axis=(1, 2, 3), keepdims=True), 1e-9)
        image = image / self.energy_scale
        if self.transform != "none":
            image = np.sqrt(image) if self.transform == "sqrt" else np.log1p(image)
        if self.axes == "flat":
            return np.asarray(image.reshape(len(image), len(self.channels) * self.size**2))
        return np.ascontiguousarray(np.moveaxis(image, 1, -1) if self.axes == "channels_last" else image)

    def _require_fit(self, model: Model, inputs: list[Any], described: list[Array]) -> None:
        def fits(one: Any, array: Array) -> bool:
            wanted = (1, *array.shape[1:])
            return (
                one.type in _TYPES
                and len(one.shape) == array.ndim
                and all(not isinstance(n, int) or n == m for n, m in zip(one.shape, wanted, strict=True))
            )

        named = self.image_input in (None, inputs[0].name)
        if not (named and len(inputs) == len(described) and all(map(fits, inputs, described))):
            has = ", ".join(f"{one.name} {one.shape} of {one.type}" for one in inputs)
            gives = " and ".join(str(["n", *array.shape[1:]]) for array in described)
            raise ModelError(
                f"{model.origin} takes {has}, but its description gives floats of shape {gives}. Check `size`, "
                "`channels`, `axes`, `seed_inputs` and `image_input`. The first axis must be free, or 1."
            )
