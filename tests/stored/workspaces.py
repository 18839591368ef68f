"""Helpers for the workspaces that earlier releases wrote. Each stored format has a directory beside this file."""

import shutil
from pathlib import Path

from fgf.training.lightning_module import FaceLightningModule

STORED_DIRECTORY = Path(__file__).parent


def unpack_workspace(format_name, workspace, faces_root):
    """Unpack the workspace of `format_name`, and replace the root /faces in its study records with `faces_root`."""
    shutil.unpack_archive(STORED_DIRECTORY / format_name / "workspace.tar.gz", workspace, filter="data")
    for record_file in workspace.glob("studies/*.json"):
        record_file.write_text(record_file.read_text().replace('"/faces/', f'"{faces_root}/'))
    return workspace


def load_state_at_step(monkeypatch, step, module_state, optimizer_state, strategy_parameters=()):
    """Make an uninterrupted run replace its state with a stored checkpoint's when it has completed `step` steps.

    That run is the reference for a resumed one. Training the first steps again would not reproduce the stored state,
    because a tiny network amplifies the rounding differences between CPUs and between versions of torch.
    """

    def load_state(module, *_):
        if module.global_step != step:
            return
        module.load_state_dict(module_state)
        (optimizer,) = module.trainer.optimizers
        optimizer.load_state_dict(optimizer.state_dict() | {"state": optimizer_state["state"]})
        parameters = [parameter for strategy in module.strategies.values() for parameter in strategy.parameters()]
        for parameter, stored_parameter in zip(parameters, strategy_parameters, strict=True):
            parameter.data.copy_(stored_parameter)

    monkeypatch.setattr(FaceLightningModule, "on_train_batch_end", load_state)
