"""Samples of labelled jets: model inputs, labels, weights, splits and the cache. This package needs no torch."""
