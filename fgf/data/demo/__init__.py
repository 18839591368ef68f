"""Synthetic faces, so that a complete study runs without a dataset."""
