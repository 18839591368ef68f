"""ONNX graphs: loading, execution in ONNX Runtime and in torch, training and export."""

import zipfile

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from torch.nn.functional import avg_pool2d, normalize

import fgf
from fgf import FgfError
from fgf.models.onnx import session
from fgf.models.trainability import check_trainable, make_trainable
from testbed.builders import write_identity_directories
from testbed.networks import create_random_images
from tests.models.graphs import ATTENTION_WEIGHT_SHAPES, PROJECTION, write_attention_graph, write_graph

IMAGES = create_random_images(7, image_count=5).repeat_interleave(16, 2).repeat_interleave(16, 3)
EXPECTED_EMBEDDINGS = normalize(avg_pool2d(IMAGES / 127.5 - 1, 16).flatten(1) @ torch.from_numpy(PROJECTION))

# A step is an operator, with either its attributes or its constant operand.
CAST_STEP = ("Cast", {"to": TensorProto.FLOAT})
TRANSPOSE_STEP = ("Transpose", {"perm": [0, 3, 1, 2]})
NORMALIZATION_STEPS = [("Sub", 127.5), ("Mul", 1 / 127.5)]
GRAPH_VARIANTS = {
    "plain": {},
    "normalising": {"input_steps": NORMALIZATION_STEPS},
    "normalising after a cast": {"input_steps": [CAST_STEP, *NORMALIZATION_STEPS], "input_type": TensorProto.FLOAT16},
    "scaling before shifting": {"input_steps": [("Div", 127.5), ("Sub", 1)]},
    "uint8": {"input_steps": [CAST_STEP, *NORMALIZATION_STEPS], "input_type": TensorProto.UINT8},
    "float16": {"input_steps": [CAST_STEP], "input_type": TensorProto.FLOAT16},
    "channels last": {"input_shape": ("N", 112, 112, 3), "input_steps": [TRANSPOSE_STEP]},
    "fixed batch of three": {"input_shape": (3, 3, 112, 112)},
    "declared dynamic, with a batch of one": {"reshapes_to_one_row": True},
}


@pytest.mark.parametrize("variant", GRAPH_VARIANTS)
def test_graph_gives_the_same_embeddings_in_onnxruntime_and_in_torch(variant):
    model = fgf.load_model(write_graph("model.onnx", **GRAPH_VARIANTS[variant]))
    torch.testing.assert_close(model(IMAGES), EXPECTED_EMBEDDINGS, atol=1e-3, rtol=0)

    make_trainable(model)
    embeddings = model(IMAGES)

    torch.testing.assert_close(embeddings, EXPECTED_EMBEDDINGS, atol=1e-3, rtol=0)
    assert embeddings.requires_grad


def test_preprocessing_override_keeps_the_other_fields():
    model = fgf.load_model(write_graph("model.onnx"), {"std": 128, "bgr": True})
    assert model.preprocessing.aligned
    torch.testing.assert_close(model(IMAGES.flip(1)), EXPECTED_EMBEDDINGS)


def test_normalization_for_the_unit_range_is_rejected():
    with pytest.raises(FgfError, match=r"0 to 255, but mean=\[0\.5"):
        fgf.load_model(write_graph("model.onnx"), {"mean": [0.5] * 3, "std": [0.5] * 3})


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"has_second_input": True}, "takes image, landmarks"),
        ({"input_shape": ("N", 1, 112, 112)}, r"takes image of shape \[None, 1, 112, 112\]"),
        ({"input_shape": ("N", 3, "H", "W")}, "give its preprocessing"),
    ],
)
def test_unsupported_input_is_rejected(options, expected_message):
    with pytest.raises(FgfError, match=expected_message):
        fgf.load_model(write_graph("model.onnx", **options))


def test_make_trainable_names_an_unsupported_operator():
    model = fgf.load_model(write_graph("model.onnx", input_steps=[("Selu", {"alpha": 1.0})]))
    with pytest.raises(FgfError, match="operators lack Selu"):
        make_trainable(model)


def test_recognition_model_is_selected_from_a_pack():
    with zipfile.ZipFile("buffalo.zip", "w") as pack:
        pack.write(write_graph("detector.onnx", (1, 3, "H", "W")), "buffalo/det_10g.onnx")
        pack.write(write_graph("recognizer.onnx"), "buffalo/w600k_r50.onnx")
    torch.testing.assert_close(fgf.load_model("buffalo.zip")(IMAGES), EXPECTED_EMBEDDINGS)


def test_cpu_session_limits_its_batch_size(monkeypatch):
    model = fgf.load_model(write_graph("model.onnx"))
    batch_sizes = []
    run_batch = session.OnnxSession._run_batch

    def record_and_run_batch(self, pixels):
        batch_sizes.append(len(pixels))
        return run_batch(self, pixels)

    monkeypatch.setattr(session.OnnxSession, "_run_batch", record_and_run_batch)
    assert len(model(IMAGES.repeat(20, 1, 1, 1))) == 100
    assert max(batch_sizes) == session.MAX_CPU_BATCH_SIZE


def test_threads_preserve_the_order_of_images(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    monkeypatch.setattr(session, "get_cpu_count", lambda: 3)
    model = fgf.load_model(write_graph("model.onnx", (2, 3, 112, 112)))
    torch.testing.assert_close(model(IMAGES.repeat(7, 1, 1, 1)), EXPECTED_EMBEDDINGS.repeat(7, 1))


def test_training_changes_the_weights_and_no_constant():
    original = onnx.load(write_attention_graph("model.onnx"))
    model = fgf.load_model("model.onnx", {"size": 8})
    make_trainable(model)
    model.features(model.create_dummy_batch()).square().sum().backward()
    torch.optim.AdamW(model.parameters(), lr=0.1).step()

    initializer_pairs = zip(original.graph.initializer, model.backbone.to_proto().graph.initializer, strict=True)
    assert [after.name for before, after in initializer_pairs if before != after] == list(ATTENTION_WEIGHT_SHAPES)


def test_digest_of_a_graph_with_constants_equals_the_released_value():
    """Stage keys contain the digest, and model files the parameters' names, of which some are frozen constants."""
    model = fgf.load_model(write_attention_graph("model.onnx"), {"size": 8})
    make_trainable(model)
    assert model.compute_digest() == "5107b3c8a2ad81e4"


def test_graph_runs_under_torch_compile():
    model = fgf.load_model(write_attention_graph("model.onnx"), {"size": 8})
    make_trainable(model)
    images = model.create_dummy_batch(4)
    compiled_features = torch.compile(model.features, backend="eager")
    for _ in range(2):  # The first call binds the static values.
        torch.testing.assert_close(compiled_features(images), model.features(images))


def test_hard_coded_batch_size_is_detected_when_it_equals_the_test_batch_size():
    model = fgf.load_model(write_attention_graph("model.onnx", batch_size=3), {"size": 8})
    images = model.create_dummy_batch(5)
    expected = model.features(images)
    make_trainable(model)
    torch.testing.assert_close(model.features(images), expected)


@pytest.mark.parametrize("operator", ["MatMulInteger", "DequantizeLinear"])
def test_quantized_graph_is_rejected_with_the_cause(operator):
    proto = onnx.load(write_graph("model.onnx"))
    proto.graph.initializer.append(numpy_helper.from_array(np.int8([[1]]), "bytes"))
    proto.graph.initializer.append(numpy_helper.from_array(np.float32(1), "scale"))
    second_input = "bytes" if operator == "MatMulInteger" else "scale"
    proto.graph.node.append(helper.make_node(operator, ["bytes", second_input], ["unused"]))
    onnx.save(proto, "int8.onnx")
    with pytest.raises(FgfError, match=rf"int8\.onnx can be evaluated but not trained: it is quantized \({operator}"):
        check_trainable(fgf.load_model("int8.onnx"))


def test_batch_norm_with_mxnets_spatial_attribute_is_per_channel():
    proto = onnx.load(write_graph("model.onnx"))
    parameters = {"scale": 1, "bias": 0, "mean": 0, "variance": 1}
    for name, value in parameters.items():
        proto.graph.initializer.append(numpy_helper.from_array(np.full(3, value, np.float32), name))
    proto.graph.node[0].input[0] = "normalized"
    proto.graph.node.insert(
        0, helper.make_node("BatchNormalization", ["image", *parameters], ["normalized"], spatial=0)
    )
    proto.opset_import[0].version = 8
    onnx.save(proto, "model.onnx")
    torch.testing.assert_close(fgf.load_model("model.onnx")(IMAGES), EXPECTED_EMBEDDINGS)


def write_graph_with_external_data(directory):
    directory.mkdir()
    proto = onnx.load(write_graph("embedded.onnx"))
    onnx.save(proto, directory / "model.onnx", save_as_external_data=True, location="model.data")
    return directory / "model.onnx"


@pytest.mark.parametrize("linked_names", [["model.onnx"], ["model.data"], ["model.onnx", "model.data"]])
def test_external_data_is_read_through_symlinks(tmp_path, linked_names):
    path = write_graph_with_external_data(tmp_path / "snapshot")
    for name in linked_names:  # As in a Hugging Face cache.
        (path.parent / name).rename(tmp_path / f"blob-{name}")
        (path.parent / name).symlink_to(f"../blob-{name}")
    (tmp_path / "current.onnx").symlink_to(path)
    torch.testing.assert_close(fgf.load_model(path)(IMAGES), EXPECTED_EMBEDDINGS)
    if "model.onnx" not in linked_names:
        torch.testing.assert_close(fgf.load_model("current.onnx")(IMAGES), EXPECTED_EMBEDDINGS)


@pytest.mark.parametrize(
    ("location", "expected_message"),
    [("../model.data", "outside its directory"), ("{}/model.data", "outside its directory"), ("other", "is missing")],
)
def test_external_data_must_be_in_the_graphs_directory(tmp_path, location, expected_message):
    path = write_graph_with_external_data(tmp_path / "graph")
    path.with_name("model.data").rename(tmp_path / "model.data")
    proto = onnx.load(path, load_external_data=False)
    proto.graph.initializer[0].external_data[0].value = location.format(tmp_path)
    path.write_bytes(proto.SerializeToString())
    with pytest.raises(FgfError, match=expected_message):
        fgf.load_model(path)


def test_export_writes_trained_weights_into_the_original_graph(tmp_path):
    original_path = write_graph(tmp_path / "model.onnx", (1, 3, 112, 112), NORMALIZATION_STEPS)
    dataset = {"root": write_identity_directories(tmp_path / "new", "abcdefghij"), "aligned": True}
    tuned = fgf.finetune(original_path, dataset, steps=5, lr=0.01, batch_size=8)

    assert 0.01 in fgf.export(tuned, "tuned.onnx")

    original = onnx.load(original_path).graph
    exported = onnx.load("tuned.onnx").graph
    assert exported.node == original.node
    assert exported.input == original.input
    assert exported.output == original.output
    initializer_pairs = zip(original.initializer, exported.initializer, strict=True)
    assert [after.name for before, after in initializer_pairs if before != after] == ["projection"]
    (embeddings,) = onnxruntime.InferenceSession("tuned.onnx").run(None, {"image": IMAGES[:1].float().numpy()})
    torch.testing.assert_close(normalize(torch.from_numpy(embeddings)), tuned(IMAGES[:1]), atol=1e-4, rtol=0)
    with pytest.raises(FgfError, match=r"only as \.onnx"):
        fgf.export(tuned, "tuned.pt")
