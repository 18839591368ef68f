"""Train a stage of a study. `python train.py --help` lists the options.

fgf/cli/train.py composes the config, fgf/study/runner.py orders the stages, and fgf/study/fit.py creates the
DataModule, the LightningModule and the Trainer, and calls `trainer.fit`.
"""

from fgf.cli.train import main

if __name__ == "__main__":
    main()
