"""The resolved options that train.py --help shows."""

import pytest
import yaml

from fgf.cli import train
from fgf.utils.config import list_group_choices


@pytest.fixture
def read_resolved_options(capsys):
    def run_help(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            train.main([*arguments, "--help"])
        assert exit_info.value.code == 0
        return yaml.safe_load(capsys.readouterr().out.partition("would apply:")[2])

    return run_help


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["data=custom"], {"lr": 1e-4, "batchnorm": "frozen"}),
        (["data=lfw"], {"lr": 0.003, "steps": 700}),
        (["data=lfw", "init=m.pt"], {"lr": 1e-4, "batchnorm": "frozen", "steps": None}),
        (["data=paper", "init=m.pt"], {"lr": 0.005, "optimizer": "sgd"}),
        (["data=custom", "recipe.lr=0.5"], {"lr": 0.5}),
        (["data=custom", "recipe.lr=0.5", "finetune.lr=0.25"], {"lr": 0.25}),
        (["data=lfw", "finetune.epochs=3"], {"epochs": 3, "steps": None}),
        (["data=lfw", "recipe.epochs=3", "finetune.steps=9"], {"steps": 9}),
        (
            ["data=custom", "recipe.augment.grey=1"],
            {"augment": {"grey": 1, "colour": 0, "degrees": 0, "zoom": 0, "transform": None}},
        ),
        (["loss=contrastive"], {"photos_per_person": 4}),
    ],
)
def test_finetune_recipe_follows_the_precedence_of_presets_and_overrides(read_resolved_options, arguments, expected):
    recipe = read_resolved_options(*arguments)["finetune"]
    assert {name: recipe[name] for name in expected} == expected


@pytest.mark.parametrize("data_choice", list_group_choices("data"))
def test_recipe_overrides_apply_to_every_stage_under_every_data_preset(read_resolved_options, data_choice):
    overrides = {
        "steps": 7,
        "batch_size": 6,
        "photos_per_person": 3,
        "optimizer": "adamw",
        "lr": 0.7,
        "warmup": 0.7,
        "weight_decay": 0.7,
        "batchnorm": "update",
        "classifier": "random",
        "drops": [[0.7, 0.7]],
    }
    arguments = [f"recipe.{name}={value}".replace(" ", "") for name, value in overrides.items()]
    options = read_resolved_options(f"data={data_choice}", *arguments)
    for stage_name in ("pretrain", "finetune", "scratch"):
        assert {name: options[stage_name][name] for name in overrides} == overrides
    # The joint stage has the steps of pretraining and fine-tuning together.
    assert {name: options["joint"][name] for name in overrides} == overrides | {"steps": 14}
