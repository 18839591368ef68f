"""The torch operators, against the onnx package's own node tests and against ONNX Runtime."""

import importlib
import pkgutil
import re
from functools import cache

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnx.backend.test.case import node as node_cases

from fgf.models.onnx.operators import HOST_INPUTS, OPERATORS
from fgf.models.onnx.program import TorchProgram, convert_array

TESTED_DTYPES = (np.float32, np.float64, np.int32, np.int64, np.bool_)
# A graph that uses one of these features fails the comparison with ONNX Runtime, and is rejected.
UNSUPPORTED_CASE_PATTERNS = (
    "training",  # Dropout and BatchNorm run as in inference.
    "attention.*(3d|past|softcap|pad|window|mask.*causal|causal.*mask)",
    "tf_crop_and_resize",
    "reduce_max_empty_set",
    "constant_pad_negative_pads",  # It crops more than the whole axis.
    "large_count_include_pad_is_1_ceil_mode_is_True",  # It counts what ceil_mode adds, unlike ONNX Runtime.
)


@cache
def get_case_modules():
    return {name.replace("_", ""): name for _, name, _ in pkgutil.iter_modules(node_cases.__path__)}


def list_node_cases(operator):
    """Importing a module of cases registers them. Importing every module would take a minute."""
    module_name = get_case_modules()[operator.lower()]
    importlib.import_module(f"{node_cases.__name__}.{module_name}")
    return [
        case
        for case in node_cases._NodeTestCases
        if [node.op_type for node in case.model.graph.node] == [operator]
        and not re.search("|".join(UNSUPPORTED_CASE_PATTERNS), case.name)
    ]


def convert_value(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def run_node(proto, arrays):
    """Run the one node of `proto` on `arrays`, of which those that configure it become initializers."""
    (node,) = proto.graph.node
    tensors = {}
    for name, array in zip(filter(None, node.input), arrays, strict=True):
        if list(node.input).index(name) in HOST_INPUTS.get(node.op_type, ()):
            proto.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
        else:
            tensors[name] = convert_array(np.asarray(array))
    return TorchProgram(proto, tensors).run(tensors).numpy()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("operator", OPERATORS)
def test_operator_passes_the_node_tests(operator):
    tested_count = 0
    for case in list_node_cases(operator):
        inputs, (expected, *_) = ([convert_value(value) for value in values] for values in case.data_sets[0])
        if all(getattr(value, "dtype", None) in TESTED_DTYPES for value in [*inputs, expected]):
            actual = run_node(case.model, inputs)
            assert actual.shape == expected.shape, case.name
            np.testing.assert_allclose(actual, expected, rtol=case.rtol, atol=1e-5, err_msg=case.name)
            tested_count += 1
    assert tested_count > 0


POOL_OPTIONS = {"kernel_shape": [3, 3], "strides": [2, 2]}
SCALES = np.float32([1, 1, 2, 1.5])


@pytest.mark.parametrize(
    ("operator", "opset_version", "operands", "attributes"),
    [
        ("Softmax", 11, [], {}),
        ("Softmax", 11, [], {"axis": 2}),
        ("Upsample", 7, [], {"scales": [1.0, 1.0, 2.0, 2.0], "mode": "linear"}),
        ("Resize", 10, [SCALES], {}),
        ("Resize", 11, [np.float32([]), SCALES], {"coordinate_transformation_mode": "tf_half_pixel_for_nn"}),
        ("Resize", 11, [np.float32([]), np.float32([]), np.int64([2, 3, 1, 9])], {"mode": "linear"}),
        ("Pad", 10, [], {"pads": [0, 0, 2, 1, 0, 0, 0, 3], "mode": "reflect"}),
        ("Pad", 10, [], {"pads": [0, 0, 2, 1, 0, 0, 0, 3], "value": 2.0}),
        ("Slice", 9, [], {"starts": [1], "ends": [-1], "axes": [2]}),
        ("Clip", 10, [], {"min": 0.0}),
        ("Clip", 11, [np.float32([0]), np.float32([1])], {}),
        ("AveragePool", 11, [], POOL_OPTIONS | {"pads": [0, 0, 1, 2]}),
        ("AveragePool", 19, [], POOL_OPTIONS | {"pads": [0, 0, 1, 2], "count_include_pad": 1, "ceil_mode": 1}),
        ("MaxPool", 11, [], POOL_OPTIONS | {"pads": [0, 1, 2, 0], "ceil_mode": 1}),
    ],
)
def test_case_that_the_node_tests_lack_matches_onnxruntime(operator, opset_version, operands, attributes):
    arrays = [np.random.default_rng(0).normal(size=(2, 3, 7, 6)).astype(np.float32), *operands]
    inputs = {f"input{index}": array for index, array in enumerate(arrays)}
    graph = helper.make_graph(
        [helper.make_node(operator, list(inputs), ["output"], **attributes)],
        "node",
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in inputs.items()
        ],
        [helper.make_empty_tensor_value_info("output")],
    )
    proto = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset_version)], ir_version=8)
    (expected,) = onnxruntime.InferenceSession(proto.SerializeToString()).run(None, inputs)
    np.testing.assert_allclose(run_node(proto, arrays), expected, atol=1e-5, strict=True)
