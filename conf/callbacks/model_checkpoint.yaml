# Keeps a checkpoint of every epoch in the stage's checkpoints/, for FaceLightningModule.load_from_checkpoint.
model_checkpoint:
  _target_: pytorch_lightning.callbacks.ModelCheckpoint
  save_top_k: -1
