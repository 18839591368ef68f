"""Determine which benchmark subjects are in which training set: by lineage, by name and by face."""
