import awkward as ak
import numpy as np
import pytest
import reference
from reference import create_jet, generate_random_jets, read_sample_jets

import coffea_jetsym as jetsym


@pytest.mark.parametrize(("options", "pixels", "width"), [({}, 72, 0.8), ({"pixels": 9, "width": 0.3}, 9, 0.3)])
def test_images_match_histogram2d(options, pixels, width):
    jets = generate_random_jets([1, 2, 10, 300, 2000])
    images = jetsym.images(jets, radius=0.4, **options)
    assert str(images.type) == f"5 * 3 * {pixels} * {pixels} * float32"
    np.testing.assert_allclose(
        ak.to_numpy(images), [reference.compute_image(jet, pixels, width) for jet in jets], rtol=1e-5
    )


def test_sparse_images_match_dense_images():
    jets = ak.unflatten(ak.mask(read_sample_jets(6), [True, False] * 3), [4, 0, 2])
    dense, sparse = (jetsym.images(jets, radius=0.4, pixels=20, sparse=sparse) for sparse in (False, True))
    assert sparse.fields == ["row", "column", "charged_pt", "neutral_pt", "charged_count"]
    assert len(sparse[0, 0]) == np.count_nonzero(ak.to_numpy(dense[0, 0]).sum(axis=0))
    assert jetsym.dense_images(sparse).tolist() == dense.tolist()
    with pytest.raises(ValueError, match="outside an image of 5"):
        jetsym.dense_images(sparse, pixels=5)


def test_charge_is_derived_from_pdg_id():
    jets = read_sample_jets(100)
    assert ak.array_equal(jetsym.images(ak.without_field(jets, "charge"), radius=0.4), jetsym.images(jets, radius=0.4))


def test_colour_channels_require_charge():
    jets = read_sample_jets(5)
    kinematics_only = jets[["pt", "eta", "phi"]]
    with pytest.raises(ValueError, match='channels="pt"'):
        jetsym.images(kinematics_only, radius=0.4)
    colour = ak.to_numpy(jetsym.images(jets, radius=0.4))
    np.testing.assert_allclose(
        jetsym.images(kinematics_only, radius=0.4, channels="pt"), colour[:, :1] + colour[:, 1:2], atol=1e-6
    )


def test_out_of_range_jet_is_zero_and_empty_jet_is_nan():
    jets = ak.concatenate([create_jet([1, 1], [-0.3, 0.3], [0, 0]), create_jet([], [], [])])
    blank, empty = ak.to_numpy(jetsym.images(jets, width=0.2, channels="pt"))
    assert (blank == 0).all()
    assert np.isnan(empty).all()
