import awkward as ak
import numpy as np
import pytest
from ntuple_files import (
    apply_weights,
    compute_jet_sums,
    make_events,
    make_jets,
    make_pfnano_columns,
    pad_to_numpy,
    write_tree,
)
from run_helpers import FIELD, assert_same, compute_expected_field, list_all_files, read_output, run_features

from coffea_jetsym import JetsymError

FATJET_PARTICLES = apply_weights(make_events())


def transform_field(columns, table, field, transform):
    return columns | {table: ak.with_field(columns[table], transform(columns[table][field]), field)}


def make_flat_columns(particles, jets):
    return {"part": particles[["pt", "eta", "phi"]]} | {f"jet_{name}": jets[name] for name in jets.fields}


@pytest.fixture
def compute_features(tmp_path):
    def compute_field(columns, prefix="FatJet", **options):
        run_features(write_tree(tmp_path / "in.root", columns), tmp_path / "out", **options)
        return read_output(tmp_path / "out" / "in.features.root", f"{prefix}_{FIELD}")

    return compute_field


@pytest.mark.parametrize(
    ("table", "field", "transform", "message"),
    [
        ("PFCands", "pt", lambda pt: pt * 1000, "too much for GeV"),
        ("FatJet", "pt", lambda pt: pt * 1000, "jets are in MeV"),
        ("PFCands", "puppiWeight", lambda weight: weight / 2, "weights or units are wrong"),
        ("PFCands", "puppiWeight", ak.ones_like, "the weights are wrong"),
        ("PFCands", "pt", lambda pt: pt * make_pfnano_columns()["PFCands"].puppiWeight, "Use --no-puppi"),
        ("FatJetPFCands", "pFCandsIdx", lambda index: index + 60, "point past the end"),
        ("FatJet", "phi", lambda phi: phi + 0.7, "do not add up"),
        ("FatJetPFCands", "jetIdx", lambda index: ak.where(ak.local_index(index) % 4, index, -1), "incomplete"),
    ],
)
def test_file_level_error_raises_with_its_cause(compute_features, tmp_path, table, field, transform, message):
    with pytest.raises(JetsymError, match=f"in.root: .*{message}"):
        compute_features(transform_field(make_pfnano_columns(), table, field, transform))
    assert list_all_files(tmp_path / "out") == []


@pytest.mark.parametrize(("jets", "puppi"), [("FatJet", False), ("Jet", True)])
def test_wrong_puppi_setting_raises_unless_closure_is_off(compute_features, jets, puppi):
    with pytest.raises(JetsymError, match=f"weights are wrong for {jets}"):
        compute_features(make_pfnano_columns(), jets=jets, puppi=puppi)
    radius = 0.8 if jets == "FatJet" else 0.4
    particles = apply_weights(make_events(radius=radius)) if puppi else make_events(radius=radius)
    assert_same(
        compute_features(make_pfnano_columns(), jets, jets=jets, puppi=puppi, closure=False),
        compute_expected_field(particles, radius),
    )


def test_links_of_removed_jets_are_ignored(compute_features):
    columns = make_pfnano_columns()
    is_kept = columns["FatJet"].eta > 0
    assert_same(
        compute_features(columns | {"FatJet": columns["FatJet"][is_kept]}),
        compute_expected_field(FATJET_PARTICLES[is_kept], 0.8),
    )


@pytest.mark.parametrize("index", ["jetIdx", "pFCandsIdx"])
@pytest.mark.parametrize("dropped_count", [0, 1])
def test_jets_without_links_are_nan(compute_features, index, dropped_count):
    columns = make_pfnano_columns()
    links = columns["FatJetPFCands"]
    columns = transform_field(columns, "FatJetPFCands", index, lambda indices: ak.where(links.jetIdx == 1, -1, indices))
    expected = ak.where(
        ak.local_index(FATJET_PARTICLES, axis=1) == 1, np.nan, compute_expected_field(FATJET_PARTICLES, 0.8)
    )
    # In the first events, a jet without links then has the index of a removed jet.
    is_kept = ak.local_index(FATJET_PARTICLES, axis=1) >= dropped_count * (np.arange(40) < 10)
    assert_same(compute_features(columns | {"FatJet": columns["FatJet"][is_kept]}), expected[is_kept])


def test_nan_particle_affects_only_its_jet(compute_features):
    columns = make_pfnano_columns()
    max_pt = ak.max(FATJET_PARTICLES.pt)
    columns = transform_field(
        columns,
        "PFCands",
        "eta",
        lambda eta: ak.where(columns["PFCands"].pt * columns["PFCands"].puppiWeight == max_pt, np.nan, eta),
    )
    assert_same(
        compute_features(columns),
        ak.where(ak.any(FATJET_PARTICLES.pt == max_pt, axis=2), np.nan, compute_expected_field(FATJET_PARTICLES, 0.8)),
    )


def test_single_failing_jet_is_nan_and_counted(tmp_path):
    particles = make_jets(2000)
    columns = make_flat_columns(particles, compute_jet_sums(particles))
    columns["jet_phi"] = ak.where(np.arange(2000) == 7, columns["jet_phi"] + 2, columns["jet_phi"])
    report = run_features(write_tree(tmp_path / "in.root", columns), tmp_path, radius=0.4)
    assert report["nan_jets"] == 1
    assert np.flatnonzero(np.isnan(read_output(tmp_path / "in.features.root", f"jet_{FIELD}"))).tolist() == [7]


def test_wrong_mass_alone_makes_a_cms_jet_nan(compute_features):
    columns = make_pfnano_columns()
    is_wrong = columns["FatJet"].pt == ak.max(columns["FatJet"].pt)
    columns = transform_field(columns, "FatJet", "mass", lambda mass: ak.where(is_wrong, mass * 1.05, mass))
    assert_same(compute_features(columns), ak.where(is_wrong, np.nan, compute_expected_field(FATJET_PARTICLES, 0.8)))


@pytest.mark.parametrize(("jets", "radius", "is_valid"), [("FatJet", 0.8, True), ("Jet", 0.4, False)])
def test_stored_count_may_exceed_the_links_only_for_puppi_jets(compute_features, jets, radius, is_valid):
    columns, particles = make_pfnano_columns(), FATJET_PARTICLES if jets == "FatJet" else make_events(radius=0.4)
    has_extra = columns[jets].pt == ak.max(columns[jets].pt)
    columns[jets]["nConstituents"] = ak.num(particles, axis=2) + has_extra
    expected = ak.where(has_extra & (not is_valid), np.nan, compute_expected_field(particles, radius))
    assert_same(compute_features(columns, jets, jets=jets), expected)


@pytest.mark.parametrize("is_padded", [False, True])
def test_missing_particle_is_nan_unless_the_padded_row_is_full(compute_features, is_padded):
    particles = make_jets()
    particles = particles[ak.argsort(particles.pt, ascending=False)]
    stored = particles[
        (ak.local_index(particles) < 36) & ((np.arange(200) % 9 != 0) | (particles.pt > particles.pt[:, -1]))
    ]
    columns = make_flat_columns(stored, compute_jet_sums(particles)) | {"jet_nparticles": ak.num(particles)}
    if is_padded:
        columns |= {f"part_{name}": pad_to_numpy(stored[name], 36) for name in columns.pop("part").fields}
    is_valid = (ak.num(stored) == ak.num(particles)) | (is_padded & (ak.num(stored) == 36))
    assert_same(
        compute_features(columns, "jet", radius=0.4), ak.where(is_valid, compute_expected_field(stored, 0.4), np.nan)
    )


def test_delphes_energy_scales_and_vertex_shifts_pass(compute_features):
    particles = make_jets(3000)
    jets = compute_jet_sums(particles, scale=1 / 0.88)
    jets["eta"] = jets.eta + np.random.default_rng(0).normal(0, 0.04, 3000)
    assert_same(
        compute_features(make_flat_columns(particles, jets), "jet", radius=0.4), compute_expected_field(particles, 0.4)
    )


def test_mev_raises_unless_the_unit_is_declared(compute_features):
    particles = make_jets()
    stored = ak.with_field(particles, particles.pt * 1000, "pt")
    with pytest.raises(JetsymError, match="too much for GeV"):
        compute_features(make_flat_columns(stored, compute_jet_sums(stored)), radius=0.4)
    branches = {name: f"part_{name}" for name in ("pt", "eta", "phi")} | {"jet_pt": "jet_pt", "unit": "MeV"}
    assert_same(
        compute_features(make_flat_columns(stored, compute_jet_sums(stored)), "jet", radius=0.4, branches=branches),
        compute_expected_field(particles, 0.4),
    )
