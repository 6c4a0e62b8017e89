from contextlib import closing

import awkward as ak
import h5py
import ntuple_files as files
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from ntuple_files import apply_weights, compute_jet_sums, make_events, make_jets, pad_to_numpy, write_tree
from run_helpers import assert_same, assert_same_particles

from coffea_jetsym import JetsymError, constituents
from coffea_jetsym.ntuples import Branches, Chunk, ReadOptions
from coffea_jetsym.ntuples.formats import open_reader
from coffea_jetsym.ntuples.layouts import choose_collection

FILE_KINDS = ["ttree", "rntuple", "nested rntuple", "parquet", "nested parquet"]
EVENTS = make_events()


def read_chunks(path, entry_ranges=None, **options):
    with closing(open_reader(str(path))) as reader:
        collection = choose_collection(reader.get_columns(0, reader.entry_count), ReadOptions(**options))
        collection = collection.resolve_from_data(reader.get_columns(0, reader.entry_count))
        for entry_range in entry_ranges or [(0, reader.entry_count)]:
            yield Chunk(
                collection, reader.get_columns(*entry_range), str(path), *entry_range, ("mass", "charge", "pdgId")
            )


def read_particles(path, entry_ranges=None, **options):
    return ak.concatenate(
        [
            chunk.particles if chunk.jet_counts is None else ak.unflatten(chunk.particles, chunk.jet_counts)
            for chunk in read_chunks(path, entry_ranges, **options)
        ]
    )


@pytest.mark.parametrize("kind", FILE_KINDS)
def test_any_entry_range_is_read_in_every_format(tmp_path, kind):
    path = files.write_pfnano(tmp_path / "nano", kind=kind, basket=9)
    entry_ranges = [(0, 4), (4, 7), (7, 29), (29, 29), (31, 40), (2, 11)]
    indices = np.concatenate([np.arange(*entry_range) for entry_range in entry_ranges])
    assert_same_particles(
        read_particles(path, entry_ranges), apply_weights(EVENTS)[indices], ("pt", "eta", "phi", "mass", "charge")
    )


@pytest.mark.parametrize(
    ("write", "radius", "fields"),
    [
        (files.write_jetclass, 0.8, ("pt", "eta", "phi", "charge", "pdgId")),
        (files.write_atlas, 1.0, ("pt", "eta", "phi")),
        (files.write_energyflow, 0.4, ("pt", "eta", "pdgId")),
    ],
)
def test_flat_layout_has_expected_particles_and_radius(tmp_path, write, radius, fields):
    particles = read_particles(write(tmp_path / "jets.npz"), [(0, 150), (150, 200), (10, 20)])
    assert_same_particles(particles, make_jets(radius=radius)[np.r_[0:200, 10:20]], fields)
    assert particles.layout.purelist_parameter("radius") == radius


def test_atlas_jets_are_in_gev(tmp_path):
    for chunk in read_chunks(files.write_atlas(tmp_path / "top.h5")):
        expected = compute_jet_sums(make_jets(radius=1.0), scale=1.05)
        np.testing.assert_allclose(
            [chunk.kinematics["pt"], chunk.kinematics["mass"]], [expected.pt, expected.mass], 1e-5
        )


@pytest.mark.parametrize("kind", ["nested rntuple", "nested parquet"])
@pytest.mark.parametrize("stored", ["ParticleFlowCandidate", "EFlow", "Tower"])
def test_delphes_references_resolve_in_every_target(tmp_path, stored, kind):
    path = files.write_delphes(tmp_path / "delphes", constituents=stored, kind=kind)
    particles = read_particles(path, jets="JetAK8")
    assert_same_particles(particles, EVENTS)
    if stored == "Tower":
        assert "charge" not in particles.fields
    else:
        assert_same_particles(particles, EVENTS, ("charge", "pdgId"))
    with pytest.raises(JetsymError, match="references in JetAK15_Constituents dangle"):
        read_particles(path, jets="JetAK15")
    with pytest.raises(JetsymError, match=r"Choose a jet collection.*JetAK15, JetAK8"):
        read_particles(path)


def test_tower_jets_have_no_charge_despite_eflow_collections(tmp_path):
    columns, tracks = (
        files.make_delphes_columns(constituents="Tower"),
        files.make_delphes_columns(constituents="EFlow")["EFlowTrack"],
    )
    columns["EFlowTrack"] = ak.with_field(tracks, tracks.fUniqueID + 2, "fUniqueID")
    path = write_tree(tmp_path / "delphes.root", columns, "Delphes", kind="nested rntuple")
    assert read_particles(path, jets="JetAK8").fields == ["pt", "eta", "phi", "mass"]


def test_delphes_particles_with_a_constituents_branch_are_not_jets(tmp_path):
    columns = files.make_delphes_columns()
    del columns["JetAK15"]
    candidates = columns.pop("ParticleFlowCandidate")
    no_references = ak.singletons(candidates.fUniqueID, axis=1)[..., :0]
    candidates["Constituents"] = ak.zip({"refs": no_references}, depth_limit=2)
    is_muon = abs(candidates.PID) == 13
    muons = ak.without_field(candidates[is_muon], "PID")
    columns |= {"ParticleFlowCandidate": candidates[~is_muon], "Muon": muons}
    path = write_tree(tmp_path / "delphes.root", columns, "Delphes", kind="nested rntuple")
    assert_same_particles(read_particles(path), EVENTS, ("pt", "charge", "pdgId"))


def test_delphes_jets_without_references_raise():
    columns = files.make_delphes_columns()
    columns["JetAK8"]["Constituents"] = ak.zip({"refs": columns["JetAK8"].Constituents.refs[..., :0]}, depth_limit=2)
    with pytest.raises(JetsymError, match="JetAK8_Constituents is empty"):
        constituents(ak.Array(columns), "JetAK8")


@pytest.mark.parametrize("values", [(0.1396, 0.1396, 0), (0.1, 0.2, 0), (1, -1, 0), (1, 2, 0), (0, 0, 0)])
def test_energyflow_fourth_column_without_pdg_ids_is_ignored(tmp_path, values):
    table = np.array([[[50, 0, 1, 0], [30, 0.1, 1.1, 0], [20, -0.1, 0.9, 0]]] * 3)
    table[..., 3] = values
    np.savez(tmp_path / "jets.npz", X=table)
    assert read_particles(tmp_path / "jets.npz").fields == ["pt", "eta", "phi"]


@pytest.mark.parametrize("name", ["weight", "genWeight"])
@pytest.mark.parametrize("length", [1, 3, None])
def test_default_event_weight_requires_one_number_per_entry(tmp_path, name, length):
    jets = make_jets()
    path = write_tree(tmp_path / "custom.root", {"part": jets[["pt", "eta", "phi"]], name: jets.weight[:, :length]})
    (chunk,) = read_chunks(path)
    assert chunk.collection.event_weight == (name if length == 1 else None)


@pytest.mark.parametrize("has_training_weights", [False, True])
def test_atlas_current_weight_and_event_number_branches_are_read(tmp_path, has_training_weights):
    path, weights = files.write_atlas(tmp_path / "top.h5"), np.random.default_rng(0).random((200, 27))
    with h5py.File(path, "a") as file:
        del file["weights"]
        file["EventInfo_mcEventWeights"], file["EventInfo_mcEventNumber"] = weights, np.arange(200) + 7
        if has_training_weights:
            file["training_weights"] = weights[:, 5]
    for chunk in read_chunks(path):
        expected = weights[:, 5 if has_training_weights else 0]
        assert chunk.read_per_entry(chunk.collection.event_weight).tolist() == expected.tolist()
        assert chunk.event_ids["event"].tolist() == list(range(7, 207))


class TestNamedBranches:
    PARTICLE_BRANCHES = {"pt": "trk_pt", "eta": "trk_eta", "phi": "trk_phi"}  # noqa: RUF012
    JET_BRANCHES = {"jet_pt": "j_pt", "jet_eta": "j_eta", "jet_phi": "j_phi"}  # noqa: RUF012

    def test_nested_lists_are_read(self, tmp_path):
        path = write_tree(
            tmp_path / "custom", {"trk": EVENTS, "j": compute_jet_sums(apply_weights(EVENTS))}, kind="nested parquet"
        )
        result = read_particles(
            path, branches=self.PARTICLE_BRANCHES | self.JET_BRANCHES | {"weight": "trk.weight", "mass": "trk_mass"}
        )
        assert_same_particles(result, apply_weights(EVENTS), ("pt", "eta", "phi", "mass"))

    @pytest.mark.parametrize("fill", [0, -999, np.nan])
    def test_declared_padding_is_removed(self, tmp_path, fill):
        jets = make_jets()
        path = write_tree(
            tmp_path / "custom.root",
            {f"trk_{name}": pad_to_numpy(jets[name], fill=fill) for name in self.PARTICLE_BRANCHES},
        )
        assert_same_particles(read_particles(path, branches=self.PARTICLE_BRANCHES | {"padding": fill}), jets)
        if fill != 0:
            with pytest.raises(JetsymError, match="give it as their padding"):
                read_particles(path, branches=self.PARTICLE_BRANCHES)

    def test_nan_padding_is_kept_in_json(self):
        options = ReadOptions(branches=Branches(**self.PARTICLE_BRANCHES, padding=np.nan))
        assert np.isnan(ReadOptions.model_validate_json(options.model_dump_json()).branches.padding)

    def test_hdf5_fields_and_npz_components_are_read(self, tmp_path):
        jets = make_jets()
        table = np.stack([pad_to_numpy(jets[name]) for name in self.PARTICLE_BRANCHES], axis=-1).astype(np.float32)
        with h5py.File(tmp_path / "custom.h5", "w") as file:
            file["trk"] = table.view([(name, "f4") for name in self.PARTICLE_BRANCHES])[..., 0]
            file["notes"] = ["pt", "eta", "phi"]
        assert_same_particles(read_particles(tmp_path / "custom.h5", branches=self.PARTICLE_BRANCHES), jets)
        np.savez(tmp_path / "custom.npz", data=np.asfortranarray(table.astype(">f4")))
        branches = {name: f"data[{axis}]" for axis, name in enumerate(self.PARTICLE_BRANCHES)}
        assert_same_particles(read_particles(tmp_path / "custom.npz", [(0, 9), (9, 200)], branches=branches), jets)

    def test_jet_index_per_particle_is_followed(self, tmp_path):
        jet_indices = ak.broadcast_arrays(ak.local_index(EVENTS, axis=1), EVENTS.pt)[0]
        stored = ak.flatten(ak.with_field(EVENTS, jet_indices, "jet"), axis=2)
        path = write_tree(tmp_path / "custom.root", {"trk": stored, "j": compute_jet_sums(EVENTS)})
        assert_same_particles(
            read_particles(path, branches=self.PARTICLE_BRANCHES | self.JET_BRANCHES | {"jet_index": "trk_jet"}), EVENTS
        )

    def test_particle_indices_per_jet_are_followed(self, tmp_path):
        stored = ak.flatten(EVENTS, axis=2)
        indices = ak.unflatten(ak.flatten(ak.local_index(stored)), ak.flatten(ak.num(EVENTS, axis=2)))
        indices = ak.unflatten(ak.fill_none(ak.pad_none(indices, 30), -1), ak.num(EVENTS))
        path = write_tree(tmp_path / "custom", {"trk": stored, "rows": indices}, kind="rntuple")
        assert_same_particles(
            read_particles(path, branches=self.PARTICLE_BRANCHES | {"particle_index": "rows"}), EVENTS
        )

    @pytest.mark.parametrize(
        ("overrides", "message"),
        [
            ({"pt": "trk_PT"}, "no branch 'trk_PT'. Available: .*trk_pt"),
            ({"eta": "short"}, "short does not have one value for each of trk_pt"),
            ({"pt": "number"}, "should hold a list of particles"),
        ],
    )
    def test_invalid_branches_raise(self, tmp_path, overrides, message):
        jets = make_jets()
        path = write_tree(tmp_path / "custom.root", {"trk": jets, "short": jets.eta[:, 1:], "number": np.ones(200)})
        with pytest.raises(JetsymError, match=message):
            read_particles(path, branches=self.PARTICLE_BRANCHES | overrides)

    @pytest.mark.parametrize(
        ("overrides", "message"),
        [
            ({"phi": None}, "^Name the .* or for px"),
            ({"rapidity": "trk_eta"}, "^There is no branch role 'rapidity'"),
            ({"unit": "TeV"}, "unit cannot be 'TeV'"),
        ],
    )
    def test_invalid_roles_raise_jetsym_error(self, overrides, message):
        with pytest.raises(JetsymError, match=message):
            constituents(ak.Array({"trk": make_jets()}), branches=self.PARTICLE_BRANCHES | overrides)


def test_pyarrow_parquet_with_nulls_and_strings_is_read(tmp_path):
    jets = ak.mask(make_jets(6), np.arange(6) != 2)
    columns = {f"part_{name}": jets[name].tolist() for name in ("pt", "eta", "phi")}
    pq.write_table(pa.table(columns | {"sample": list("abcdef")}), tmp_path / "custom.parquet")
    for chunk in read_chunks(tmp_path / "custom.parquet"):
        assert_same_particles(chunk.particles, ak.fill_none(jets, [], axis=0))
        assert chunk.read_per_jet("sample").tolist() == list("abcdef")


def test_pickled_arrays_are_never_loaded(tmp_path):
    np.savez(tmp_path / "custom.npz", X=np.ones((3, 2, 4), object))
    with pytest.raises(JetsymError, match="pickled"):
        read_particles(tmp_path / "custom.npz")


def test_read_per_jet_broadcasts_event_branches(tmp_path):
    columns = files.make_pfnano_columns()
    for chunk in read_chunks(write_tree(tmp_path / "nano.root", columns), [(5, 30)]):
        jets, counts = columns["FatJet"][5:30], ak.num(columns["FatJet"][5:30])
        assert_same(ak.Array(chunk.read_per_jet("msoftdrop")), ak.flatten(jets.msoftdrop))
        assert chunk.read_per_jet("genWeight").tolist() == np.repeat(columns["genWeight"][5:30], counts).tolist()
        assert chunk.entry_indices.tolist() == np.repeat(np.arange(5, 30), counts).tolist()
        with pytest.raises(JetsymError, match="neither one value per event"):
            chunk.read_per_jet("PFCands_pt")


def test_kinematics_default_to_the_particle_sum(tmp_path):
    expected = compute_jet_sums(ak.with_field(make_jets(), 0.0, "mass"))
    for chunk in read_chunks(files.write_flat(tmp_path / "flat.root")):
        for name, values in chunk.kinematics.items():
            np.testing.assert_allclose(values, expected[name], rtol=1e-4, atol=1e-5)
