"""Compares the asymptotic limits of finished jobs with those of Combine, pyhf and cabinetry.

Combine is any `combine` on the PATH, run with the command in each card's header. The other two get no arguments.
"""

import argparse
import json
import logging
import re
import shutil
import subprocess
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from demitasse.core.names import safe_name
from demitasse.jobs import Result


def in_combine(folder):
    """(median, observed)"""
    (command,) = re.findall(r"^# (combine .*)", (folder / "datacard.txt").read_text(), re.M)
    with TemporaryDirectory() as scratch:
        shutil.copytree(folder, scratch, dirs_exist_ok=True)
        output = subprocess.run(command.split(), cwd=scratch, capture_output=True, text=True).stdout
    found = (re.search(rf"{label}: r < (\S+)", output) for label in ("Expected 50.0%", "Observed Limit"))
    return [float(match[1]) if match else np.nan for match in found]


def in_pyhf(folder):
    import pyhf

    pyhf.set_backend("numpy", "scipy")
    workspace = pyhf.Workspace(json.loads((folder / "workspace.json").read_text()))
    model = workspace.model()
    data, limits = workspace.data(model), pyhf.infer.intervals.upper_limits
    if np.isfinite(pyhf.infer.hypotest(0.0, data, model)):
        observed, expected = limits.upper_limit(data, model)
    else:
        print("In the next row, pyhf's CLs at a strength of zero is 0 / 0, so its scan starts above zero.")
        _, largest = model.config.suggested_bounds()[model.config.poi_index]
        observed, expected = limits.toms748_scan(data, model, largest / 100, largest)
    return float(expected[2]), float(observed)


def in_cabinetry(folder):
    import cabinetry

    limit = cabinetry.fit.limit(
        *cabinetry.model_utils.model_and_data(json.loads((folder / "workspace.json").read_text()))
    )
    return limit.expected_limit[2], limit.observed_limit


PROGRAMS = {"combine": in_combine, "pyhf": in_pyhf, "cabinetry": in_cabinetry}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="the output folders of jobs")
    parser.add_argument("--programs", nargs="+", choices=PROGRAMS, default=["combine", "pyhf"])
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable()
    print("Each program's median and observed limit, over ours.")
    print(f"| Job | Signal | Our median | {' | '.join(options.programs)} |")
    for folder in options.folders:
        for signal, point in Result.load(folder).results["limits"].items():
            if not (limit := point["asymptotic_limit"]):
                continue
            ours = np.array([limit["expected"], limit["observed"]], float) / point.get("strength_of_one", 1)
            cells = []
            for program in options.programs:
                try:
                    ratios = PROGRAMS[program](folder / "fit_inputs" / safe_name(signal)) / ours
                    cells.append(", ".join(f"{ratio:.3f}" for ratio in ratios[np.isfinite(ours)]))
                except Exception as error:  # It is a result that a program fails.
                    cells.append(f"fails: {type(error).__name__}")
            print(f"| {folder.name} | {signal} | {ours[0]:.3g} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
