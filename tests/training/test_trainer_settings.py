import inspect

import pytest
from pytorch_lightning import Trainer

from fgf import FgfError
from fgf.training.distributed import SINGLE_PROCESS
from fgf.training.trainer import create_trainer
from fgf.training.trainer_settings import REFUSED_ARGUMENTS, TrainerSettings

TRAINER_PARAMETERS = inspect.signature(Trainer).parameters
PASSED_VALUES = {
    "accumulate_grad_batches": 3,
    "fast_dev_run": 2,
    "gradient_clip_val": 0.5,
    "limit_train_batches": 4,
    "log_every_n_steps": 7,
    "overfit_batches": 2,
    "precision": "bf16-mixed",
}


@pytest.mark.parametrize("name", sorted(TRAINER_PARAMETERS.keys() - REFUSED_ARGUMENTS.keys()))
def test_trainer_argument_passes_through(tmp_path, name):
    value = PASSED_VALUES.get(name, 1 if name == "devices" else TRAINER_PARAMETERS[name].default)
    settings = TrainerSettings.create(**{name: value})
    trainer = create_trainer(settings, SINGLE_PROCESS, tmp_path, [], [], 10, 5, updates_batchnorm=True)
    if name in PASSED_VALUES:
        assert getattr(trainer, name) == value
    assert trainer.default_root_dir == str(tmp_path)


@pytest.mark.parametrize("name", REFUSED_ARGUMENTS)
def test_trainer_argument_is_refused_with_its_reason(name):
    assert name in TRAINER_PARAMETERS
    with pytest.raises(FgfError, match=f"trainer.{name}=1 is refused, because"):
        TrainerSettings.create(**{name: 1})
