defaults:
  - _self_
  - benchmark: auto
  - logger: wandb
  - experiment: null
  - quiet_hydra

workspace: runs
study: null # With no model named, the latest study is evaluated.
factory: null # The class of a study's network, if it could not be stored as ONNX.
models: []
before: null
after: null
control: null
ensembles: [] # Lists of model names, or all.
flip: null
pca: null
overlap: {}
decisions: null # An edited copy of overlap.csv.
label_decisions: null # An edited copy of label_issues.csv.
benchmarks: {} # Further ones, as benchmarks.NAME.root=DIR.
fars: null # 1%, 0.1%, and on by tenths as far as a benchmark resolves.
far: null # The verdict's.
threshold: null # The cosine that is deployed with the old model, or the distance for a file of distances.
tolerance: {} # The gate's miss_ratio and false_accept_ratio.
groups: null # A table of each person's or image's group.
identify: null # 1:N results. By default, wherever they are quick.
layers: false # true, or a list of blocks, locates the loss and the gain in the network.
gate: false
bootstrap: 1000
device: auto
out: null
report: true
faces: true # false makes a report with no face and no name.

hydra:
  searchpath: ["file://${conf:}"]
  help:
    template: |
      Measure what a fine-tune gained and what it forgot.

        evaluate.py
        evaluate.py before=a.onnx after=b.onnx benchmarks.lfw.root=lfw.bin benchmarks.ours.root=DIR gate=true
        evaluate.py before=old_scores.csv after=new_scores.csv
        evaluate.py benchmark=dfw benchmark.root=DIR 'models=[senet50_256.pth,mine.npz]' out=DIR
        evaluate.py benchmark.root=DIR before=a.npz after=b.npz control=c.npz +overlap=msceleb overlap.msceleb.names=FILE

      The gate's limits are tolerance.miss_ratio=1.25 and tolerance.false_accept_ratio=2.

      Choices:

        benchmark=   auto, dfw, folder, pairs, cfp, bin, ijb
        +overlap=    msceleb, vggface2, vggface, old, new, or a [list]
        logger=      wandb, csv
        experiment=  paper, mira_face, aefrl, umdnets

      Options, as key=value or section.key=value:

      $CONFIG
