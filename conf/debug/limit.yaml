# @package _global_
# Two batches of each epoch, with autograd's anomaly detection. Nothing is stored.
trainer:
  limit_train_batches: 2
  detect_anomaly: true
