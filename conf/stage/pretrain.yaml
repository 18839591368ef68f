# Train on the old set.
name: pretrain
