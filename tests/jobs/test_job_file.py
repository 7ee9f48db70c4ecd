import pytest
from numpy.testing import assert_array_equal

from demitasse.core.errors import JobError
from demitasse.jobs import check, run

JOB = """\
analysis: toy_analysis:ANALYSIS
luminosity_fb: 2e1
datasets:
  events:
    kind: simulation
    files: a.root
    cross_section_pb: 1e-3
    sum_of_weights: events
jet_pt: 050
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_job_file_as_people_save_it(toy, encoding):
    name = toy.write("a.root", simulated=True)
    (toy.folder / "job.yaml").write_bytes(f"# µ\n\n{JOB}".replace("\n", "  \r\n").encode(encoding))
    result = run(toy.folder / "job.yaml", out=toy.out, client=toy.client, until="fill")
    factor = 20 / toy.written[name]["genWeight"].sum(dtype=float)
    assert_array_equal(toy.h_t(result).round(9), (toy.truth(name, jet_pt=50) * factor).round(9))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("jet_pt", "jetpt", "jetpt: is not a known key. Did you mean `jet_pt`?"),
        ("files", "file", "datasets.events.file: is not a known key. Did you mean `files`?"),
        ("050", "", "jet_pt: is blank."),
        ("050", "40 GeV", "jet_pt: should be a valid number, but it is '40 GeV'."),
        ("050", "50\njet_pt: 60", "line 10: `jet_pt` is given twice."),
        ("    kind", "\tkind", "line 5: found character '\\t'"),
        ("simulation", "mc", "datasets.events.kind: should be 'data', 'simulation', 'signal' or 'alternative'"),
        ("simulation", "data", "datasets.events: data is never scaled"),
        ("1e-3", "-1", "datasets.events.cross_section_pb: should be greater than 0"),
        ("weights: events", "weights: run", "datasets.events.sum_of_weights: should be 'runs' or 'events' or"),
        ("2e1", "{2017: many}", "luminosity_fb.2017: should be a valid number"),
        ("2e1", "{2017: 41.5}", "luminosity_fb: is given by year (2017), so every dataset needs a `year`."),
        ("luminosity_fb: 2e1", "", "luminosity_fb: is required, because dataset events has a cross section."),
        ("jet_pt: 050", "reading: {retry: 2}", "reading.retry: is not a known key. Did you mean `retries`?"),
        ("jet_pt: 050", "certified_luminosity: golden.json", "certified_luminosity: there is no file"),
        ("toy_analysis:ANALYSIS", "hh4bb", "analysis: `hh4bb` is not one of hh4b, yxh, merged_photon"),
        ("toy_analysis:", "mine:", "analysis: cannot import `mine`."),
    ],
)
def test_a_mistake_gets_one_message_with_the_file_and_the_key(toy, old, new, message):
    toy.write("a.root", simulated=True)
    (path := toy.folder / "job.yaml").write_text(JOB.replace(old, new))
    with pytest.raises(JobError) as error:
        check(path)
    assert str(error.value).startswith(f"{path}: {message}")
    assert "\n" not in str(error.value)
