"""The collapse monitor, on a published model and real faces."""

from fgf.cli import train


def test_collapse_stops_the_run_and_suggests_a_learning_rate(real_data, real_models, tmp_path, run_expecting_error):
    options = ["data=custom", f"init={real_models / 'edgeface_xxs.pt'}", f"data.new.root={real_data / 'orl'}"]
    options += ["recipe.steps=6", "recipe.batch_size=8", "recipe.lr=0.05", "trainer.verifications=3"]
    message = run_expecting_error(train, *options)
    assert "collapsed: by step 4" in message
    assert "finetune.lr=0.0001" in message
    assert not list(tmp_path.glob("runs/finetune-*/model.safetensors"))

    train.main([*options, "logger=csv", "trainer.stop_on_collapse=false"])
    assert list(tmp_path.glob("runs/finetune-*/model.safetensors"))
