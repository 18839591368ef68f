# Any other argument of the Trainer can be added, as in trainer.profiler=simple.
_target_: pytorch_lightning.Trainer
accelerator: auto
devices: 1
precision: 32-true
accumulate_grad_batches: 1
gradient_clip_val: null

# fgf's own options.
compile: false
workers: null
decoded_cache_gb: 2
verifications: 5
stop_on_collapse: true
checkpoint_seconds: 600
