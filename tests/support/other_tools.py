"""What other programs do to event files: they read, merge, split and convert them."""

import shutil
import subprocess

import awkward as ak
import numpy as np
import uproot

from demitasse.core.nanoaod import counters, grouped


def read(path, tree="Events"):
    with uproot.open({str(path): tree}) as opened:
        arrays = opened.arrays(how=dict)
    return {name: array for name, array in arrays.items() if name not in counters(arrays)}


def write(path, trees):
    """`trees` has the branches of each tree."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with uproot.recreate(path) as file:
        for name, branches in trees.items():
            columns = grouped(branches)
            tree = file.mktree(name, {key: array.type.content for key, array in columns.items()})
            if len(next(iter(columns.values()))):
                tree.extend(columns)
    return path


def trees_of(path):
    with uproot.open({str(path): None}) as file:
        names = file.keys(cycle=False, filter_classname="TTree")
    return {name: read(path, name) for name in names}


def hadd(target, sources):
    """ROOT's own where it is installed. Elsewhere, each tree is concatenated as it would do."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if shutil.which("hadd"):
        subprocess.run(["hadd", "-f", target, *sources], check=True, capture_output=True)
        return target
    parts = {}
    for source in sources:
        for name, branches in trees_of(source).items():
            parts.setdefault(name, []).append(branches)
    trees = {
        name: {key: ak.concatenate([part[key] for part in each]) for key in each[0]} for name, each in parts.items()
    }
    return write(target, trees)


def split(path, targets):
    """Shares out the events, and copies every other tree whole into each part, as NanoAOD's own tools do."""
    trees = trees_of(path)
    rows = np.array_split(np.arange(len(trees["Events"]["event"])), len(targets))
    return [
        write(target, trees | {"Events": {name: array[own] for name, array in trees["Events"].items()}})
        for target, own in zip(targets, rows, strict=True)
    ]


def to_parquet(path, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    ak.to_parquet(ak.zip(read(path), depth_limit=1), target)
    return target
