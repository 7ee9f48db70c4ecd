"""Limits, significances, fit diagnostics and bump hunts. `docs/statistics.md` gives the methods."""

from typing import TYPE_CHECKING

from ...core.lazy import lazy_exports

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
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            **dict.fromkeys(("Limit", "local_significance", "upper_limit"), ".asymptotic"),
            **dict.fromkeys(("ModelFit", "ChannelYields", "fit_background", "fit_with_signal"), ".model_fit"),
            **dict.fromkeys(("BumpHunt", "WindowScan", "hunt_bumps"), ".bump_hunt"),
            **dict.fromkeys(("Inference", "infer"), ".point"),
            **dict.fromkeys(("BumpHuntSettings", "InferenceSettings"), ".settings"),
            **dict.fromkeys(("Impact", "fit_signal", "nuisance_impacts"), ".signal_fit"),
            "Estimate": ".profile",
            "global_significance": ".trials",
            "toy_limit": ".toys",
        },
    )
