"""Joining compressed chunks must give the file that the format's library writes from the same rows."""

import io
from itertools import pairwise

import awkward as ak
import numpy as np
import pyarrow.parquet as pq
import pytest
import uproot

from coffea_jetsym.friends.writers import WRITERS

GENERATOR = np.random.default_rng(0)
JET_COUNTS = GENERATOR.poisson(3, 3000)
JETS = ak.zip({f"x{index}": GENERATOR.random(JET_COUNTS.sum(), np.float32) for index in range(20)})
ROWS = ak.Array({"event": np.arange(3000, dtype=np.uint64), "Jet": ak.unflatten(JETS, JET_COUNTS)})
OFFSETS = [0, 0, 1, *range(100, 3001, 100)]


def join_rows(format, tree="Events"):
    writer, stream = WRITERS[format], io.BytesIO()
    chunks = [writer.encode_rows(ak.to_packed(ROWS[start:stop]), tree, None) for start, stop in pairwise(OFFSETS)]
    writer.join_chunks(stream, iter(chunks), len(chunks), tree, lambda: "record")
    return stream.getvalue()


@pytest.mark.parametrize("tree", ["Events", "directory/Events"])
def test_joined_root_file_has_the_metadata_of_an_extended_tree(tree):
    content = join_rows("root", tree)
    directory = uproot.recreate(expected_stream := io.BytesIO(), compression=uproot.ZSTD(1))
    expected_tree = directory.mktree(tree, {name: ROWS[name].type.content for name in ROWS.fields})
    for start, stop in pairwise(OFFSETS):
        expected_tree.extend({name: ROWS[name][start:stop] for name in ROWS.fields})
    with uproot.open(io.BytesIO(content)) as actual, uproot.open(io.BytesIO(expected_stream.getvalue())) as expected:
        assert (actual["jetsym"], actual.file.fEND) == ("record", len(content))
        assert actual[tree].arrays().tolist() == expected[tree].arrays().tolist()
        assert actual[tree]["nJet"].member("fLeaves")[0].member("fMaximum") == JET_COUNTS.max()
        for member in ("fEntries", "fTotBytes", "fZipBytes"):
            assert actual[tree].member(member) == expected[tree].member(member)
        for branch in actual[tree].branches:
            assert branch.entry_offsets == expected[tree][branch.name].entry_offsets
            # ROOT rejects a basket whose key does not hold the basket's own position.
            positions = [branch.basket_key(index).fSeekKey for index in range(branch.num_baskets)]
            assert positions == branch.member("fBasketSeek")[: branch.num_baskets].tolist()


def test_joined_parquet_file_has_the_row_groups_of_one_writer():
    actual = pq.ParquetFile(io.BytesIO(join_rows("parquet")), page_checksum_verification=True)
    table = pq.read_table(io.BytesIO(WRITERS["parquet"].encode_rows(ROWS, "", "record")[0]))
    options = {"compression": "zstd", "use_dictionary": False, "write_page_checksum": True, "write_page_index": False}
    with pq.ParquetWriter(stream := io.BytesIO(), table.schema, **options) as writer:
        for start, stop in pairwise(OFFSETS):
            writer.write_table(table[start:stop])
    assert actual.read().equals(table)
    assert actual.read()["Jet_x7"].to_pylist() == ROWS.Jet.x7.tolist()
    assert actual.metadata.to_dict()["row_groups"] == pq.read_metadata(stream).to_dict()["row_groups"]
    assert actual.metadata.metadata[b"jetsym"] == b"record"
