# With no `benchmark` argument, there is one for each benchmark of the study. trainer.verifications sets how often.
verification:
  _target_: fgf.VerificationCallback
collapse_monitor: # trainer.stop_on_collapse=false removes it.
  _target_: fgf.training.callbacks.collapse.CollapseMonitorCallback
