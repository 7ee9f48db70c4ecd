"""Limits, significances, fit diagnostics and bump hunts. `docs/statistics.md` gives the methods."""

from typing import TYPE_CHECKING

from ...core.lazy import export_lazily

if TYPE_CHECKING:
    from .asymptotic import Limit as Limit
    from .asymptotic import local_significance as local_significance
    from .asymptotic import upper_limit as upper_limit
    from .bump_hunt import BumpHunt as BumpHunt
    from .bump_hunt import WindowScan as WindowScan
    from .bump_hunt import hunt_bumps as hunt_bumps
    from .model_fit import ChannelYields as ChannelYields
    from .model_fit import ModelFit as ModelFit
    from .model_fit import fit_background as fit_background
    from .model_fit import fit_with_signal as fit_with_signal
    from .point import Inference as Inference
    from .point import infer as infer
    from .profile import Estimate as Estimate
    from .settings import BumpHuntSettings as BumpHuntSettings
    from .settings import InferenceSettings as InferenceSettings
    from .signal_fit import Impact as Impact
    from .signal_fit import fit_signal as fit_signal
    from .signal_fit import nuisance_impacts as nuisance_impacts
    from .toys import toy_limit as toy_limit
    from .trials import global_significance as global_significance

export_lazily(__name__)
