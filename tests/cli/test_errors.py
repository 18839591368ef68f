"""An invalid command gets a short error message that names the fix."""

import pytest

from fgf.cli import evaluate, train
from fgf.cli.errors import ERROR_EXIT_CODE
from testbed.programs import QUIET_OPTIONS, TINY_OPTIONS


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["stag=finetune"], "Did you mean stage?"),
        (["stage=fintune"], "Did you mean finetune?"),
        (["recipe.lr_=1"], "Did you mean recipe.lr?"),
        (["finetune.step=1"], "Did you mean finetune.steps?"),
        (["data.new.rot=x"], "Did you mean data.new.root?"),
        (["+sed=1"], "Did you mean seed?"),
        (["recipe.lr=-1"], "recipe.lr=-1 is not valid"),
        (["seed=0,1"], "Add -m"),
        (["strategy.distill.strength=1"], "Add strategy=distill"),
        (["strategy=distill", "stage=scratch"], "applies to stage=finetune"),
        (["model=timm"], "model.name is needed"),
        (["model=timm", "model.name=resnet188"], "Did you mean resnet18?"),
        (["model=resnet50", "model.pretrained=true"], "are for model=timm"),
        (["data=paper"], "Set FGF_DATA"),
        (["data=custom"], "Add data.new.root=DIR"),
        (["data=lfw", "data.root=emty"], "Did you mean empty?"),
        (["data=lfw", "data.root=empty"], "has no images"),
        (["data=lfw", "data.root=~/faces (new)"], "two pairs of quotes"),
        (["init=nowhere.pth"], "nowhere.pth does not exist"),
        (["init=m.pt", "model=resnet50"], "model would have no effect"),
        (["init=m.pt", "pretrain.lr=1"], "pretrain.lr would have no effect"),
        (["data=lfw", "data.people=50"], "data.people would have no effect"),
        (["data=lfw", "data.old.aligned=true"], "data.old.aligned would have no effect"),
        (["data=lfw", "benchmark.aligned=true"], "benchmark.aligned would have no effect"),
        (["data=custom", "data.new.root=empty", "data.old.people=5"], "no data.old.root"),
        (["data.general.aligned=true"], "no data.general.root"),
        (["loss=softmax", "loss.margin=0.1"], "loss.margin would have no effect"),
        (["loss=contrastive", "recipe.photos_per_person=1"], "needs genuine pairs"),
        (["logger.project=mine"], "logger=csv sends nothing"),
        (["launcher=slurm"], "Add -m"),
        (["export=model.txt"], "should end in .onnx or .pt"),
    ],
)
def test_invalid_train_option_fails_before_any_work(tmp_path, run_expecting_error, arguments, expected_message):
    (tmp_path / "empty").mkdir()
    assert expected_message in run_expecting_error(train, *arguments)
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["models=[empty]", "benchmark.root=empty", "study=demo"], "study= would have no effect"),
        (["models=[empty]", "benchmark.root=empty", "benchmark.mask=false"], "no use for the option mask"),
        ([], "Run train.py first"),
        (["overlap=msceleb"], "+overlap="),
        (["+overlap=mscelb"], "Did you mean msceleb?"),
        (["+overlap=old", "overlap.old.name=x"], "Did you mean overlap.old.names?"),
        (["bootstrp=0"], "Did you mean bootstrap?"),
        (["models=[a.npz]"], "a.npz does not exist"),
        (["experiment=paper"], "Set FGF_DATA"),
    ],
)
def test_invalid_evaluate_option_fails_before_any_work(tmp_path, run_expecting_error, arguments, expected_message):
    (tmp_path / "empty").mkdir()
    assert expected_message in run_expecting_error(evaluate, *arguments)
    assert not (tmp_path / "runs").exists()


def test_sweep_continues_after_a_failed_job(workspace, capsys):
    with pytest.raises(SystemExit) as exit_info:
        train.main(["-m", *TINY_OPTIONS, *QUIET_OPTIONS, "stage=scratch", "scratch.lr=-1,0.01"])
    assert exit_info.value.code == ERROR_EXIT_CODE
    assert "scratch.lr=-1 is not valid" in capsys.readouterr().err
    assert len(list(workspace.glob("scratch-*/model.safetensors"))) == 1
