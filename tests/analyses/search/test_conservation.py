"""However a sample is split, merged, skimmed, converted and listed, a job gives the original yields or is refused."""

import itertools
import json

import awkward as ak
import numpy as np
import other_tools
import pytest

from demitasse.core.errors import InputError, JobError, OutputError
from demitasse.core.nanoaod import write_nanoaod
from demitasse.jobs import run
from demitasse.simulation import hh4b

MASSES = (400, 700)
SEEDS = range(12)


def signal_events(seed):
    parts = [hh4b.signal(400, mass=mass, seed=seed) for mass in MASSES]
    events = {name: ak.concatenate([part[name] for part in parts]) for name in parts[0]}
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(events["event"]))
    return {name: array[order] for name, array in events.items()} | {
        "genWeight": rng.choice([3.0, 2.0, -2.0], len(order))
    }


class Sample:
    """The files that hold one sample now, and all that users do to such files."""

    def __init__(self, folder, client, kind, seed):
        self.folder, self.client, self.kind, self.rng = folder, client, kind, np.random.default_rng(seed)
        self.names = (folder / f"made_{k}" for k in itertools.count())
        self.files, self.stale, self.steps, self.sums = [], [], [], {}
        for k in range(2):
            events = hh4b.multijet(1500, seed=50 + k) if kind == "data" else signal_events(50 + k)
            self.files.append(folder / f"original_{k}.root")
            runs = None
            if kind != "data":
                runs = {"genEventCount": len(events["event"]), "genEventSumw": events["genWeight"].sum()}
                for mass in MASSES:
                    self.sums[mass] = self.sums.get(mass, 0) + float(
                        events["genWeight"][events["Truth_mX"] == mass].sum()
                    )
            write_nanoaod(self.files[-1], events, runs=runs)

    def run(self, files, *, keys=None, until="fill", **settings):
        dataset = {"kind": self.kind, "files": list(map(str, files))}
        if self.kind == "signal":
            dataset |= {"masses": list(MASSES), "cross_section_pb": 0.1} | (keys or {})
        btag = {"branch": hh4b.TAGGER, "threshold": hh4b.WORKING_POINT}
        job = {"analysis": "hh4b", "models": "builtin", "luminosity_fb": 10, "btag": btag, "datasets": {"s": dataset}}
        chunk_size = int(self.rng.choice([250, 100_000]))
        return run(job | settings, out=next(self.names), client=self.client, until=until, chunk_size=chunk_size)

    def yields(self, files, **options):
        histograms = self.run(files, **{"unblind": True} | options).histograms
        return np.array(
            [each[f"yields/{part}"].values() for each in histograms.values() for part in ("source", "target")]
        )

    def change(self):
        """One step, on some of the files."""
        step = str(self.rng.choice(["split", "merge", "merge", "skim", "skim", "skim", "tighter", "blind", "convert"]))
        trees = [path for path in self.files if path.suffix == ".root"]
        share = 1 if self.rng.random() < 0.6 else 0.5
        chosen = [path for path in trees if self.rng.random() < share] or trees[:1]
        if not chosen or (made := self._made(step, chosen, next(self.names))) is None:
            return
        self.steps.append(step)
        self.stale += chosen
        self.files = [path for path in self.files if path not in chosen] + made

    def _made(self, step, chosen, place):
        if step == "split":
            return [
                part
                for k, path in enumerate(chosen)
                for part in other_tools.split(path, [place / f"{k}_{n}.root" for n in range(2)])
            ]
        if step == "convert":
            return [other_tools.to_parquet(path, place / f"{k}.parquet") for k, path in enumerate(chosen)]
        if step == "merge":
            alike = len({tuple(sorted(other_tools.read(path))) for path in chosen}) == 1
            return [other_tools.hadd(place / "merged.root", chosen)] if alike else None
        settings = {"unblind": step != "blind"}
        if step == "tighter":
            settings |= {"jets": {"min_pt": 55}, "tighter_than_skims": ["jets.min_pt"]}
        try:
            return sorted(self.run(chosen, until="skim", **settings).folder.glob("skims/*/*.root"))
        except (JobError, InputError):
            return None

    def listed(self):
        """The files in one of the forms that a job takes, at times with one that they have replaced."""
        files = [str(path) for path in self.rng.permutation(self.files)]
        if self.stale and self.rng.random() < 0.2:
            self.steps.append("stale")
            files.append(str(self.rng.choice(self.stale)))
        form, path = self.rng.integers(3), next(self.names)
        if form == 0:
            return files + files[:1]
        path = path.with_suffix(".txt" if form == 1 else ".json")
        path.write_text("\n".join(files) if form == 1 else json.dumps({"s": {"files": dict.fromkeys(files, "Events")}}))
        return [path]


@pytest.mark.parametrize("kind", ["data", "signal"])
def test_the_yields_are_the_originals_or_the_job_is_refused(tmp_path, client, kind):
    accepted, expected = [], None
    for seed in SEEDS:
        (tmp_path / str(seed)).mkdir()
        sample = Sample(tmp_path / str(seed), client, kind, seed)
        expected = sample.yields(sample.files) if expected is None else expected
        for _ in range(1 + seed % 4):
            sample.change()
        files = sample.listed()
        # What a user who is asked for the sum may truthfully answer.
        for keys in ({}, {"sum_of_weights": "runs"}, {"masses": sample.sums})[: 1 if kind == "data" else 3]:
            try:
                found = sample.yields(files, keys=keys)
            except (JobError, InputError):
                continue
            np.testing.assert_allclose(found, expected, rtol=1e-9, err_msg=f"{seed}: {sample.steps}, {keys}")
            accepted.append(sample.steps)
    assert expected.sum() > 0
    assert {step for steps in accepted for step in steps} >= {"split", "merge", "skim"}


@pytest.fixture
def data(tmp_path, client):
    return Sample(tmp_path, client, "data", 0)


def skims_of(result):
    return sorted(result.folder.glob("skims/*/*.root"))


def test_a_merge_of_blind_and_unblinded_skims_cannot_be_unblinded(data):
    opened, blind = (skims_of(data.run([path], until="skim", unblind=not k)) for k, path in enumerate(data.files))
    merged = other_tools.hadd(data.folder / "merged.root", opened + blind)
    for path in (merged, other_tools.to_parquet(merged, data.folder / "merged.parquet")):
        with pytest.raises(InputError, match="blind skim"):
            data.run([path], unblind=True)
        np.testing.assert_array_equal(data.yields([path], unblind=False), data.yields(data.files, unblind=False))


def test_a_blind_job_on_unblinded_skims_shows_no_count_that_holds_hidden_events(data, capfd):
    opened = data.run(data.files, unblind=True, skim={})
    total = opened.summary["datasets"]["s"]["cutflow"]["in a region"]
    hidden = opened.histograms["s"]["m_hh/SR/target"].sum().value
    capfd.readouterr()
    summary = data.run(skims_of(opened)).summary["datasets"]["s"]
    assert hidden > 0
    assert {summary["events"], *summary["cutflow"].values()} == {total - hidden}
    assert f"{total:,} events" not in capfd.readouterr().err


def test_a_blind_run_is_refused_in_a_folder_that_was_unblinded(data):
    folder = data.run(data.files, unblind=True, until="skim").folder
    data.names = itertools.repeat(folder)
    with pytest.raises(OutputError, match="has been unblinded"):
        data.run(data.files)


def test_collisions_that_are_declared_as_simulation_stay_hidden(data):
    events = {name: array for name, array in other_tools.read(data.files[0]).items() if not name.startswith("Truth")}
    path = other_tools.write(data.folder / "run.root", {"Events": events | {"run": np.full(1500, 316_000, np.uint32)}})
    with pytest.raises(InputError, match="look like collisions"):
        data.run([], datasets={"s": {"kind": "simulation", "files": [str(path)], "generator_weight": None}})
