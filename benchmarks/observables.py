"""Time each observable against a baseline library, then on jets of 1 to 2,000 particles.

    python benchmarks/observables.py [FILE.root RADIUS]

FILE has one jet per entry in the tree `jets`. Both sides run on one thread after a warm-up call, and the minimum of
three CPU times is reported. jetsym is timed through its public functions on up to 10,000 jets, and each baseline on 10
to 300 jets that are already centred and in its input format. The error is the maximum relative difference from
tests/reference.py, with the denominator floored at 1e-3 except for EFPs. Memory is tracemalloc's peak, which includes
numba's buffers.
"""

import os
import sys
import time
import tracemalloc
from functools import partial
from itertools import product
from pathlib import Path
from unittest.mock import MagicMock

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
sys.path.append(str(Path(__file__).parent.parent / "tests"))

import awkward as ak
import fastjet_reference
import numpy as np
import reference
import uproot

import coffea_jetsym as jetsym
from coffea_jetsym.observables.graphs import enumerate_connected_graphs

RING_POINT_COUNTS, KAPPAS, BETAS = (2, 3, 4, 6, 8), (0.5, 1), (0.5, 1, 2)
STANDARD_FIELDS = "invariant_mass_sd zg_sd rg_sd c2_b1 d2_b1 n2_b1 m2_b1 split12 split23"
PAPER_PARAMETERS = list(product(RING_POINT_COUNTS, KAPPAS, BETAS))


def measure_microseconds_per_jet(function, jets, repeats=3):
    function(jets[:1])
    times = []
    for _ in range(repeats):
        start = time.process_time()
        function(jets)
        times.append(time.process_time() - start)
    return min(times) / len(jets) * 1e6


def scan_angles_with_numpy(rows, radius):
    """Compute all 30 JRMs on a grid of 256 angles, reusing intermediate arrays."""
    for z, x, y in (row.T for row in rows):
        r, angle, weights = np.hypot(x, y) / radius, np.arctan2(y, x), np.stack([z**0.5, z], axis=1)
        ring = z @ r
        for n in RING_POINT_COUNTS:
            offsets = reference.wrap_angle(n * angle - np.linspace(0, 2 * np.pi, 256, endpoint=False)[:, None]) / n
            squared = abs(r**2 + ring**2 - 2 * ring * r * np.cos(offsets))
            distance = np.sqrt(squared)
            for costs in (np.sqrt(distance), distance, squared):
                (costs @ weights).min(axis=0)


def scan_angles_with_pot(jets, radius):
    for jet, (n, kappa, beta) in product(jets, PAPER_PARAMETERS):
        reference.compute_ring_costs(jet, radius, n, kappa, beta, np.arange(32) * np.pi / 16 / n, "emd").min()


def compute_fastjet_standard(jets, radius):
    """Compute STANDARD_FIELDS from one Cambridge/Aachen and one kT clustering."""
    sequence, kt_sequence = (fastjet_reference.cluster_jets(jets, algorithm) for algorithm in ("ca", "kt"))
    groomed = sequence.exclusive_jets_softdrop_grooming(R0=radius)
    columns = [groomed.msoftdrop, groomed.symmetrysoftdrop, groomed.deltaRsoftdrop]
    columns += [sequence.exclusive_jets_energy_correlator(func=name, beta=1) for name in ("c2", "d2", "n2", "m2")]
    columns += [10 * np.sqrt(kt_sequence.exclusive_dmerge(count)) for count in (1, 2)]
    return np.column_stack([ak.to_numpy(column) for column in columns])


def compute_fastjet_n3(jets):
    sequence = fastjet_reference.cluster_jets(jets, "ca")
    return ak.to_numpy(sequence.exclusive_jets_energy_correlator(func="nseries", npoint=3, beta=1))[:, None]


def import_energyflow():
    # Its EMD module imports a package that was built for NumPy 1. Nothing here uses it.
    sys.modules["wasserstein"] = MagicMock()
    import energyflow

    return energyflow


def benchmark_against_baselines(jets, radius):
    rows = [np.stack([z, points.real, points.imag], axis=1) for z, points in map(reference.centre_jet, jets[:300])]
    energyflow = import_energyflow()
    efp_sets = [energyflow.EFPSet("d<=5", "p==1", measure="hadr", beta=beta, coords="ptyphim") for beta in BETAS]

    def compute_baseline_taus(counts, betas, jet_subset):
        return np.concatenate(
            [reference.compute_fastjet_taus(jet_subset, radius, counts, beta) for beta in betas], axis=1
        )

    def compute_reference_jrms(jet_subset, **options):
        return [
            [reference.compute_jrm(jet, radius, *parameters, **options) for parameters in PAPER_PARAMETERS]
            for jet in jet_subset
        ]

    compute_all_taus = partial(compute_baseline_taus, range(1, 46), BETAS)
    compute_four_taus = partial(compute_baseline_taus, range(1, 5), [1])
    cases = {
        "30 JRMs": (
            jetsym.jrm,
            len(jets),
            "NumPy, 256 angles",
            partial(scan_angles_with_numpy, radius=radius),
            rows,
            compute_reference_jrms,
            20,
        ),
        "30 EMD JRMs": (
            partial(jetsym.jrm, measure="emd"),
            300,
            "POT, 32 angles",
            partial(scan_angles_with_pot, radius=radius),
            jets[:10],
            partial(compute_reference_jrms, steps=48, rounds=3, measure="emd"),
            3,
        ),
        "135 τ": (jetsym.nsubjettiness, len(jets), "FastJet", compute_all_taus, jets[:100], compute_all_taus, 100),
        "τ1–τ4": (
            partial(jetsym.nsubjettiness, n=range(1, 5), beta=1),
            len(jets),
            "FastJet",
            compute_four_taus,
            jets[:300],
            compute_four_taus,
            300,
        ),
        "9 standard fields": (
            jetsym.Features(STANDARD_FIELDS),
            len(jets),
            "FastJet",
            partial(compute_fastjet_standard, radius=radius),
            jets[:200],
            partial(compute_fastjet_standard, radius=radius),
            200,
        ),
        "N3": (jetsym.Features("n3_b1"), 500, "FastJet", compute_fastjet_n3, jets[:30], compute_fastjet_n3, 30),
        "162 EFPs": (
            lambda jet_subset, radius: jetsym.efp(jet_subset),
            len(jets),
            "EnergyFlow",
            lambda jet_subset: [efp_set.batch_compute(jet_subset, n_jobs=1) for efp_set in efp_sets],
            rows[:40],
            lambda jet_subset: [
                [reference.compute_efp(jet, graph, beta) for beta in BETAS for graph in enumerate_connected_graphs(5)]
                for jet in jet_subset
            ],
            10,
        ),
        "dense images": (
            jetsym.images,
            500,
            "EnergyFlow",
            lambda jet_subset: np.array([energyflow.utils.pixelate(row, 72, 2 * radius, 2) for row in jet_subset]),
            rows,
            lambda jet_subset: [reference.compute_image(jet, 72, 2 * radius) for jet in jet_subset],
            100,
        ),
    }
    print("| observable | µs a jet | peer | µs a jet | ratio | largest error |\n|---|--:|---|--:|--:|--:|")
    for name, (
        function,
        timed_jet_count,
        baseline_name,
        compute_baseline,
        baseline_input,
        compute_expected,
        checked_jet_count,
    ) in cases.items():
        compute_jetsym = partial(function, radius=radius)
        jetsym_time = measure_microseconds_per_jet(compute_jetsym, jets[:timed_jet_count])
        baseline_time = measure_microseconds_per_jet(compute_baseline, baseline_input)
        actual = compute_jetsym(jets[:checked_jet_count])
        expected = np.array(compute_expected(jets[:checked_jet_count]))
        actual = reference.stack_fields(actual) if actual.fields else ak.to_numpy(actual)
        error = np.nanmax(abs(actual - expected) / np.maximum(expected, 1e-20 if "EFP" in name else 1e-3))
        timings = f"{jetsym_time:.1f} | {baseline_name} | {baseline_time:,.0f} | {baseline_time / jetsym_time:.0f}×"
        print(f"| {name} | {timings} | {error:.0e} |", flush=True)


def benchmark_feature_sets(jets, radius):
    print("\n| features | µs a jet |\n|---|--:|")
    one_pass = ",".join(f"tau{n}_b1_onepass" for n in range(1, 5))
    requests = ["jrm", "jrm2_k0p5_b0p5", "jrm8_k1_b1", "paper327", "basic", "images", one_pass, "isotropy"]
    for names in (*requests, "standard", "jrm_sd", "jrm_trim", "jrm,jrm_sd,standard"):
        jet_subset = jets[:500] if names == "isotropy" else jets
        microseconds = measure_microseconds_per_jet(partial(jetsym.Features(names), radius=radius), jet_subset)
        print(f"| `{names}` | {microseconds:.1f} |", flush=True)


def benchmark_jet_sizes():
    sets = ("jrm", "nsub", "efp", "images", "jrm_emd", "isotropy")
    print("\n| particles | " + " | ".join(f"`{name}`" for name in sets) + " |\n|--:|" + "--:|" * len(sets))
    for size in (1, 2, 10, 300, 2000):
        cells = []
        for name in sets:
            count = max(1, (2000 if name in ("efp", "jrm_emd", "isotropy") else 20_000) // max(size, 2))
            jets, compute = reference.generate_random_jets([size] * count), partial(jetsym.Features(name), radius=0.8)
            microseconds_per_jet = measure_microseconds_per_jet(compute, jets, repeats=1)
            tracemalloc.start()
            compute(jets[:1])
            megabytes = tracemalloc.get_traced_memory()[1] / 1e6
            cells.append(f"{microseconds_per_jet:,.{int(microseconds_per_jet < 100)}f} µs, {megabytes:.2f} MB")
            tracemalloc.stop()
        print(f"| {size:,} | " + " | ".join(cells) + " |", flush=True)


def main(path=reference.SAMPLE, radius=0.4):
    tree, rng = uproot.open(path)["jets"], np.random.default_rng(0)
    columns = {name: tree[f"part_{name}"].array(entry_stop=10_000) for name in ("pt", "eta", "phi")}
    counts = ak.num(columns["pt"])
    for name in ("pt", "eta"):  # stored values are rounded, and FastJet breaks ties by input order
        columns[name] = columns[name] * ak.unflatten(rng.normal(1, 1e-4, ak.sum(counts)).astype(np.float32), counts)
    charge = tree["part_charge"].array(entry_stop=10_000) if "part_charge" in tree else 0
    jets = ak.zip(columns | {"charge": charge})
    print(f"{Path(path).name}: {len(jets):,} jets of {ak.mean(counts):.0f} particles on average\n")
    benchmark_against_baselines(jets, float(radius))
    benchmark_feature_sets(jets, float(radius))
    benchmark_jet_sizes()


if __name__ == "__main__":
    main(*sys.argv[1:])
