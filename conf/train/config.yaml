defaults:
  - _self_
  - gentle_recipe@init_recipe # What a fine-tune from init= uses in place of `recipe`.
  - trainer: default
  - callbacks: default
  - logger: wandb
  - data: ${default_data:} # paper if FGF_DATA is set, else demo. It chooses the model, loss and benchmark.
  - stage: finetune
  - strategy: null # naive, or init_strategy.
  - launcher: null
  - experiment: null
  - debug: null
  - quiet_hydra

workspace: runs
seed: 0
init: null # A model file that takes the place of pretraining.
export: null # Write the model to this .onnx or .pt file.
budget: {misses: 0.05, false_accepts: 1.25, gallery: 0.1} # What strategy=auto may cost on general faces.
init_strategy: auto # The default strategy with init= and a general set.
verdict: true # End a fine-tune with its verdict.
objective: false # Leave out validation people, and score the model on them. A sweeper that optimises turns it on.
benchmarks: {} # Further ones, as benchmarks.NAME.root=DIR.

# Name a subclass to change them. Further keys are its arguments.
datamodule:
  _target_: fgf.FaceDataModule
module:
  _target_: fgf.FaceLightningModule

# Shared by every stage. A stage's own section overrides it: finetune.lr=0.02 retrains nothing else.
recipe:
  steps: null
  epochs: 10
  batch_size: 64
  photos_per_person: 1
  optimizer: sgd # Or adamw, or a _target_.
  scheduler: null # A _target_, in place of warmup and drops.
  lr: 0.1
  warmup: 0.05
  drops: null
  weight_decay: 5e-4
  batchnorm: update
  classifier: random
  augment: {grey: 0.2, colour: 0.0, degrees: 0.0, zoom: 0.0, transform: null}
pretrain: {}
finetune: {}
scratch: {}
joint: {}

hydra:
  searchpath: ["file://${conf:}"]
  help:
    template: |
      Train one stage of a forgetting study, and first whatever it needs.

        train.py model=resnet50 stage=finetune
        train.py -m data=lfw data.root=DIR stage=finetune,scratch
        train.py data=custom init=FILE data.new.root=DIR data.general.root=DIR export=model.onnx
        train.py data=custom init=FILE 'data.sequence=[DIR,DIR]' data.general.root=DIR strategy=nullspace
        train.py data=custom init=FILE data.general.root=DIR 'data.new.simulate=[mask,scarf,sunglasses]'
        train.py data=custom init=FILE data.general.root=DIR data.new.root=FLAT_DIR data.new.labels=cluster
        train.py -m data=lfw data.root=DIR data.task_count=5 strategy=naive,distill seed=0,1,2

      Choices, as group=name (-m sweeps over name,name):

        data=        demo, sketches, paper, lfw, custom
        model=       small, resnet50, seresnet50, vggface, iresnet, edgeface, timm
        loss=        softmax, cosface, arcface, adaface, contrastive, fixed_centers
        stage=       pretrain, finetune, scratch, joint
        strategy=    naive, auto, nullspace, anchor, lora, similarity, distill, l2sp, wise, frozen, lwf, prototypes, ewc, replay, generative
                     or a [list] of them
        benchmark=   auto, dfw, folder, pairs, cfp, bin, ijb
        trainer=     default, gpu
        callbacks=   default, lr_monitor, model_checkpoint, none, or a [list]
        logger=      wandb, csv, tensorboard, or a [list]
        debug=       fast_dev_run, overfit, limit
        launcher=    slurm
        experiment=  paper, remedies, ddrnet, disguisenet

      Options, as key=value or section.key=value. recipe.KEY sets a key for all four stages. These values would apply:

      ${resolved_options:}
