"""Compute JRMs of an in-memory jet: two prongs match a ring of two points better than a ring of three."""

import awkward as ak

import coffea_jetsym as jetsym

jet = ak.zip({"pt": [250.0, 240.0, 5.0], "eta": [0.8, 1.2, 1.0], "phi": [3.0, -3.1, 2.8]})
print(jetsym.jrm(jet, radius=0.8, n=(2, 3), kappa=1, beta=1))
