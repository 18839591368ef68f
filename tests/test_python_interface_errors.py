"""The Python interface raises FgfError for an invalid argument, and names the argument or its value."""

import pytest
from torch import nn

import fgf
from testbed.builders import write_identity_directories


@pytest.mark.parametrize(
    ("call", "expected_message"),
    [
        (lambda model: fgf.wrap("model.pt"), r"a function, got 'model\.pt'"),
        (lambda model: fgf.wrap(nn.Linear(2, 2)), r"fails on images of size \(112, 112\)"),
        (lambda model: fgf.wrap(nn.Flatten(), size=-1), r"preprocessing\.size.*-1"),
        (lambda model: fgf.wrap(nn.Flatten(), mean=0.5, std=0.5), "Multiply by 255"),
        (lambda model: fgf.wrap(lambda pixels: {"embedding": pixels}), "returns a dict"),
        (lambda model: fgf.wrap(lambda pixels: pixels[:1]), "one row for each image"),
        (lambda model: fgf.load_model(nn.Flatten()), r"got a Flatten.*fgf\.wrap"),
        (lambda model: fgf.evaluate([nn.Flatten()], "faces"), r"Flatten.*fgf\.wrap"),
        (lambda model: fgf.evaluate([model], "faces", bootstrap=-1), "bootstrap.*-1"),
        (lambda model: fgf.evaluate([model], "faces", bootstap=0), "bootstap"),
        (lambda model: fgf.evaluate([model], 7), r"path.*\b7\b"),
        (lambda model: fgf.evaluate([None], [1, 2]), "model1.*embeddings"),
        (lambda model: fgf.finetune(nn.Flatten(), "faces"), r"Flatten.*fgf\.wrap"),
        (lambda model: fgf.finetune(model, "faces", strategy="distil"), "Did you mean distill"),
        (lambda model: fgf.finetune(model, "faces", lr=-1), "lr.*-1"),
        (lambda model: fgf.finetune(model, None), r"new\.root"),
        (lambda model: fgf.finetune(model, "faces"), "no (trainable )?(weight|parameter)"),
        (lambda model: fgf.export(model, "out.txt"), r"out\.txt.*should end in"),
        (lambda model: fgf.export(nn.Flatten(), "out.onnx"), r"got a Flatten.*fgf\.wrap"),
        (lambda model: fgf.gar_at_far(["a"], [1]), "numbers|numeric"),
        (lambda model: fgf.open_faces(None), "path.*None"),
        (lambda model: fgf.VerificationCallback("faces", every_n_steps=0), "every_n_steps"),
    ],
)
def test_invalid_argument_raises_fgf_error(tmp_path, call, expected_message):
    write_identity_directories(tmp_path / "faces", "abcdefgh", 2)
    model = fgf.wrap(nn.Flatten(), size=8)
    with pytest.raises(fgf.FgfError, match=expected_message):
        call(model)
