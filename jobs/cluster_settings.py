"""The `cluster` section of a job file."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from ..core.settings import Settings

LOOPBACK = "127.0.0.1:0"


class ClusterSettings(Settings):
    kind: Literal["local", "scheduler", "htcondor", "slurm", "gateway", "factory"] = "local"
    workers: Annotated[int, Field(ge=1, le=10_000)] | None = None
    """Local: how many (default: one per core). Batch and Gateway: the most that are asked for (default: 50)."""
    minimum_workers: NonNegativeInt = 0
    """Batch and Gateway clusters scale between this and `workers`."""
    address: str | None = None
    """Of the scheduler, or of the Gateway."""
    name: str | None = None
    """A running Gateway cluster to join. It is left running."""
    factory: str | None = None
    """`module:function` that returns a Dask cluster or client."""
    options: dict[str, Any] = {}
    """Keyword arguments for the cluster's class, or for the factory."""
    forward_credentials: bool | None = None
    """Whether workers get your grid proxy or token. Left out, they do on an encrypted cluster that the job starts."""
    wait_seconds: PositiveFloat = 3600
    """How long to wait for the first worker."""

    @model_validator(mode="after")
    def _keys_fit_the_kind(self) -> Self:
        users = {"address": ("scheduler", "gateway"), "name": ("gateway",), "factory": ("factory",)}
        for key, kinds in users.items():
            if getattr(self, key) and self.kind not in kinds:
                raise ValueError(f"`{key}` goes with `kind: {kinds[0]}`, not with `kind: {self.kind}`")
        needed = {"scheduler": "address", "factory": "factory"}.get(self.kind)
        if needed and not getattr(self, needed):
            raise ValueError(f"`kind: {self.kind}` needs `{needed}`")
        return self
