"""The names of what the selection computes for each event. Any of them can be an input of the reweighting."""

import math

from ..binned import Variable


def _binned(column: str, label: str, low: float, high: float, *, bins: int = 20, unit: str = "") -> Variable:
    return Variable(column, label, unit, tuple(low + (high - low) * k / bins for k in range(bins + 1)))


QUANTITIES = {
    entry.column: entry
    for entry in (
        _binned("log_pt_2", r"ln($p_T$ of jet 2 / GeV)", 3.6, 6.0),
        _binned("log_pt_4", r"ln($p_T$ of jet 4 / GeV)", 3.68, 5.08),
        _binned("log_delta_r_closest", r"ln $\Delta R$ of the closest jets", -1.0, 1.0),
        _binned("log_delta_r_others", r"ln $\Delta R$ of the other two jets", -1.0, 1.6),
        _binned("log_delta_r_13", r"ln $\Delta R$ of jets 1 and 3", -1.0, 1.6),
        _binned("mean_abs_eta", r"Mean jet $|\eta|$", 0, 2.5),
        _binned("log_pt_hh", r"ln($p_T$(HH) / GeV)", 1.0, 6.0),
        _binned("delta_r_hh", r"$\Delta R$(H$_1$, H$_2$)", 1.5, 3.5),
        _binned("delta_phi_h1", r"$\Delta\phi$ in H$_1$", 0, math.pi),
        _binned("delta_phi_h2", r"$\Delta\phi$ in H$_2$", 0, math.pi),
        _binned("log_x_wt", r"ln $X_{Wt}$", -1.0, 2.4),
        _binned("n_jets", "Jets", 3.5, 9.5, bins=6),
        _binned("x_hh", r"$X_{HH}$", 0, 8),
        _binned("delta_eta_hh", r"$|\Delta\eta|$(H$_1$, H$_2$)", 0, 1.5, bins=15),
        _binned("pt_hh", r"$p_T$(HH)", 0, 300, unit="GeV"),
        _binned("h_t", r"$H_T$", 150, 1150, unit="GeV"),
        _binned("m_h1", r"$m$(H$_1$)", 50, 200, bins=30, unit="GeV"),
        _binned("m_h2", r"$m$(H$_2$)", 50, 200, bins=30, unit="GeV"),
        _binned("m_hh", r"$m_{HH}$", 250, 1750, bins=60, unit="GeV"),
    )
}

_ANGLES = ("mean_abs_eta", "log_pt_hh", "delta_r_hh", "delta_phi_h1", "delta_phi_h2")
INPUT_PRESETS = {
    "default": ("log_pt_2", "log_pt_4", "log_delta_r_closest", "log_delta_r_others", *_ANGLES, "log_x_wt", "n_jets"),
    "paper_text": ("log_pt_2", "log_pt_4", "log_delta_r_13", *_ANGLES, "x_hh", "n_jets"),
}


def variable(name: str) -> Variable:
    """The label and bins of a quantity. A branch that serves as an input has neither."""
    return QUANTITIES.get(name, Variable(name))
