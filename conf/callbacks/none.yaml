# No verification during training.
{}
