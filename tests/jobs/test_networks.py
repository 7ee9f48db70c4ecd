"""The `networks`, `histograms` and `export` sections, against plain calculations."""

import awkward as ak
import numpy as np
import onnx_graphs
import pyarrow.parquet
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper

from demitasse.core.errors import InputError, JobError
from demitasse.jobs import check


def exported(result, dataset="events"):
    return ak.from_arrow(pyarrow.parquet.read_table(result.folder / "exports" / dataset))


def scored(toy, network, *columns, **settings):
    """The exported events, with their inputs."""
    export = {"columns": ["h_t", "PV_npvs", "Jet_pt", "Jet_eta", *columns]}
    return exported(
        toy.run([toy.write("a.root")], networks={"score": network}, export=export, chunk_size=110, **settings)
    )


@pytest.mark.parametrize(
    "options",
    [{}, {"batch": 1}, {"batch": 64}, {"save_as_external_data": True, "location": "n.onnx.data", "size_threshold": 0}],
)
def test_a_network_on_columns_and_branches(toy, options):
    file = onnx_graphs.linear(toy.folder / "n.onnx", [2, -3], 1, **options)
    events = scored(toy, {"file": file, "inputs": ["h_t", "PV_npvs"], "flags": {"high": [300, None]}}, "score", "high")
    assert_allclose(events.score, 2 * events.h_t - 3.0 * events.PV_npvs + 1, rtol=1e-5, atol=1e-4)
    assert_array_equal(events.high, events.score >= 300)
    assert [path.name for path in (toy.out / "models").iterdir()] == ["score.onnx"]


def test_a_network_for_each_object(toy):
    file = onnx_graphs.linear(toy.folder / "n.onnx", [[1, 0], [0, 1], [1, 0]])
    network = {"file": file, "inputs": ["Jet_pt", "Jet_eta", "PV_npvs"], "outputs": {"sum": 0, "copy": "y[1]"}}
    events = scored(toy, network, "Jet_sum", "Jet_copy", skim={})
    assert ak.almost_equal(events.Jet_sum, events.Jet_pt + events.PV_npvs, rtol=1e-6, dtype_exact=False)
    assert events.Jet_copy.tolist() == events.Jet_eta.tolist()


def test_several_inputs_and_outputs_with_padded_objects(toy):
    nodes = [
        helper.make_node("ReduceSum", ["jets", "axis"], ["sums"], keepdims=0),
        helper.make_node("Cast", ["count"], ["vertices"], to=TensorProto.FLOAT),
    ]
    inputs = {"jets": ["n", 3, 2], "count": helper.make_tensor_value_info("count", TensorProto.INT64, ["n"])}
    file = onnx_graphs.save(toy.folder / "n.onnx", nodes, inputs, {"sums": ["n", 2], "vertices": ["n"]}, {"axis": [1]})
    network = {"file": file, "inputs": {"jets": ["Jet_pt", "Jet_eta"], "count": "PV_npvs"}}
    events = scored(toy, network, "score_0", "score_2")
    assert_allclose(events.score_0, ak.sum(events.Jet_pt[:, :3], axis=1), rtol=1e-6)
    assert_array_equal(events.score_2, events.PV_npvs)


def test_a_classifier_as_scikit_learn_exports_it_gives_the_probability_of_class_one(toy):
    ml = {"domain": "ai.onnx.ml"}
    weights = {"coefficients": [-0.01, 0.01], "intercepts": [2.0, -2.0], "post_transform": "LOGISTIC"}
    nodes = [
        helper.make_node("LinearClassifier", ["x"], ["label", "p"], classlabels_ints=[0, 1], **weights, **ml),
        helper.make_node("ZipMap", ["p"], ["probability"], classlabels_int64s=[0, 1], **ml),
    ]
    by_class = helper.make_map_type_proto(TensorProto.INT64, helper.make_tensor_type_proto(TensorProto.FLOAT, []))
    outputs = {
        "label": helper.make_tensor_value_info("label", TensorProto.INT64, ["n"]),
        "probability": helper.make_value_info("probability", helper.make_sequence_type_proto(by_class)),
    }
    events = scored(
        toy,
        {"file": onnx_graphs.save(toy.folder / "n.onnx", nodes, {"x": ["n", 1]}, outputs), "inputs": "h_t"},
        "score",
    )
    assert_allclose(events.score, 1 / (1 + np.exp(2 - 0.01 * events.h_t)), rtol=1e-5)


@pytest.mark.parametrize("skim", [None, {}])
def test_a_regression_changes_the_jets_that_the_selection_sees(toy, skim):
    name = toy.write("a.root")
    file = onnx_graphs.linear(toy.folder / "n.onnx", [0.125], 1)
    networks = {"energy": {"file": file, "inputs": "Jet_eta", "scales": ["Jet_pt", "Jet_mass"]}}
    expected = toy.truth(name, vary=lambda pt, eta: pt * (1 + eta / 8))
    assert not np.array_equal(expected, toy.truth(name))
    assert_array_equal(toy.h_t(toy.run([name], networks=networks, skim=skim, out="first")), expected)
    if skim is not None:
        assert_array_equal(toy.h_t(toy.run(["first/skims"], networks=networks)), expected)
        with pytest.raises(JobError, match=r"models\.energy differs"):
            toy.run(["first/skims"])


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"inputs": ["h_t"]}, JobError, r"takes x \['n', 2\], but x is given 1"),
        ({"inputs": ["h_t", "ht"]}, JobError, "no column or branch 'ht'. Did you mean `h_t`"),
        ({"inputs": ["h_t", "Jet_ptt"]}, InputError, "lacks the branches Jet_ptt"),
        ({"inputs": ["h_t", "PV_npvs"], "outputs": {"a": 1}}, JobError, "y has 1 values"),
        ({"inputs": ["h_t", "PV_npvs"], "outputs": {"h_t": 0}}, JobError, "own outputs"),
        ({"inputs": ["h_t", "Jet_pt"], "scales": "Jet_pt"}, JobError, "h_t is none"),
    ],
)
def test_check_finds_a_network_that_does_not_fit(toy, settings, error, message):
    network = {"file": onnx_graphs.linear(toy.folder / "n.onnx", [1, 1]), **settings}
    with pytest.raises(error, match=message):
        check(toy.job([toy.write("a.root")], networks={"score": network}))


def test_declared_histograms_keep_their_axes_names_and_edges(toy):
    name = toy.write("a.root", simulated=True)
    edges = {
        "h_t": [100, 200, 400],
        "PV_npvs": [5, 20, 30, 50],
        "luminosityBlock": [1, 9, 15],
        "Pileup_nTrueInt": [9, 30, 50],
    }
    histograms = {
        "PV_npvs": {"bins": 4, "range": [10, 50], "label": "Vertices"},
        "Jet_pt": {"edges": [50, 100, 120]},
        "four": {"axes": {column: {"edges": own} for column, own in edges.items()}},
    }
    datasets = {"events": {"kind": "simulation", "files": [name], "cross_section_pb": 2, "sum_of_weights": 500}}
    datasets["data"] = {"kind": "data", "files": [toy.write("b.root")]}
    result = toy.run(
        datasets, histograms=histograms, export={"columns": [*edges, "Jet_pt"]}, luminosity_fb=1, chunk_size=70
    )
    events, found = exported(result), result.histograms["events"]
    assert_array_equal(events.weight, 4 * toy.written[name]["genWeight"][events.event])
    assert_allclose(ak.sum(events.weight), 4 * toy.truth(name).sum())

    def with_flow(columns, weight, all_edges):
        bins = [[-np.inf, *own, np.inf] for own in all_edges]
        return np.histogramdd([np.asarray(each, float) for each in columns], bins, weights=np.asarray(weight))[0]

    assert_allclose(found["PV_npvs"].values(flow=True), with_flow([events.PV_npvs], events.weight, [range(10, 51, 10)]))
    per_jet = ak.flatten(ak.broadcast_arrays(events.weight, events.Jet_pt)[0])
    assert_allclose(
        found["Jet_pt"].values(flow=True), with_flow([ak.flatten(events.Jet_pt)], per_jet, [[50, 100, 120]])
    )
    four = with_flow([events[column] for column in edges], events.weight, edges.values())
    assert_allclose(found["four"].values(flow=True), four, atol=1e-9)
    assert {axis.name: axis.edges.tolist() for axis in found["four"].axes} == edges
    assert (found["PV_npvs"].axes[0].name, found["PV_npvs"].axes[0].label) == ("PV_npvs", "Vertices")
    assert "four" not in result.histograms["data"]


@pytest.mark.parametrize("settings", [{"histograms": {"ht": {"edges": [0, 1]}}}, {"export": {"columns": "ht"}}])
def test_a_name_that_no_dataset_has_is_refused(toy, settings):
    with pytest.raises(JobError, match=r"no dataset has a column or a branch `ht`\. Did you mean `h_t`"):
        check(toy.job([toy.write("a.root")], **settings))
