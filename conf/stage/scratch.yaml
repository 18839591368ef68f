# The control: train on the new set only.
name: scratch
