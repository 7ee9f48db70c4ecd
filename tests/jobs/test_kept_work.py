"""No command destroys finished work or a user's edits."""

import pytest
from pypdf import PdfReader

from demitasse.core.errors import OutputError


def contents(folder, name):
    return [path.read_bytes() for path in folder.rglob(name)]


def test_an_earlier_stage_leaves_finished_results_where_they_are(toy):
    names = [toy.write("a.root")]
    toy.run(names, until="fit", skim={})
    report = contents(toy.out, "report.html")
    for until in ("fill", "train", "skim"):
        assert toy.run(names, until=until, skim={}).summary["until"] == "fit"
    assert [(toy.out / "report.html").read_bytes()] == report


def test_results_that_a_run_does_not_make_again_are_set_aside(toy):
    names = [toy.write("a.root")]
    toy.run(names, until="fit")
    toy.run(names, until="fit", threshold=300)
    assert not (toy.out / "earlier").exists()
    report = contents(toy.out, "report.html")
    toy.run(names, until="fill", jet_pt=50)
    assert not (toy.out / "report.html").exists()
    assert contents(toy.out / "earlier", "report.html") == report


def test_an_edited_file_is_set_aside(toy):
    names = [toy.write("a.root")]
    toy.run(names, until="fit")
    (toy.out / "report.html").write_text("my notes")
    toy.run(names, until="fit", threshold=300)
    assert [path.read_text() for path in (toy.out / "earlier").rglob("*") if path.is_file()] == ["my notes"]


def test_a_trial_is_refused_in_the_folder_of_a_whole_run(toy):
    names = [toy.write(f"{k}.root") for k in range(2)]
    toy.run(names)
    with pytest.raises(OutputError, match="Choose another --out for the trial"):
        toy.run(names, limit_files=1)


def test_a_fit_that_raises_anything_leaves_the_histograms(toy):
    module = toy.folder / "toy_analysis.py"
    module.write_text(module.read_text().replace("context.job.threshold", "1 / 0"))
    with pytest.raises(ZeroDivisionError):
        toy.run([toy.write("a.root")], until="fit")
    assert (toy.out / "histograms.root").is_file()


def test_another_label_redraws_the_plots_and_fits_nothing(toy):
    names = [toy.write("a.root")]
    first = toy.run(names, until="fit", plot_label="CMS Work in progress")
    picture, stored = (toy.out / f"plots/{first.summary['plots'][0]}.png"), (toy.out / "histograms.root").stat()
    before = picture.read_bytes()
    second = toy.run(names, until="fit", plot_label="CMS Preliminary")
    assert picture.read_bytes() != before
    text = PdfReader(picture.with_suffix(".pdf")).pages[0].extract_text()
    assert "Preliminary" in text
    assert "progress" not in text
    assert "fit" in first.summary["seconds"]
    assert "fit" not in second.summary["seconds"]
    assert (toy.out / "histograms.root").stat().st_mtime_ns == stored.st_mtime_ns
    assert (second.results, second.summary["job"]["plot_label"]) == (first.results, "CMS Preliminary")
    toy.run(names, until="fit", plot_label="CMS Work in progress")
    assert picture.read_bytes() == before
