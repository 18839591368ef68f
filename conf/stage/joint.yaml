# The upper bound: train on both sets at once, with shared people merged.
name: joint
