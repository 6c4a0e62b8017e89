"""The ways in which particles are linked to jets: nested lists, index tables and ranges, references, reclustering."""
