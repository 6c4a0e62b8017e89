"""Utilities that do not depend on jets: files, hashes, logging, options, processes and progress."""
