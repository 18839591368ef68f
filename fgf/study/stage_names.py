"""The names of the stage types."""

INIT = "init"  # A model from elsewhere, in place of pretraining.
TRIAL = "trial"  # A fine-tune that leaves out the validation identities, and is never scored on a benchmark.
TRAINABLE_STAGE_NAMES = ("pretrain", "scratch", "finetune", "joint")  # The choices of stage=.
STAGE_NAMES = (INIT, *TRAINABLE_STAGE_NAMES)  # In the order in which tables list them.
