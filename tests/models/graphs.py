"""Small ONNX graphs, built by hand because tracing one takes a second."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

PROJECTION = np.random.default_rng(1).normal(size=(3 * 7 * 7, 16)).astype(np.float32)


def write_graph(
    path,
    input_shape=("N", 3, 112, 112),
    input_steps=(),
    input_type=TensorProto.FLOAT,
    reshapes_to_one_row=False,
    has_second_input=False,
):
    """Write a graph that applies `input_steps`, pools to 7 x 7, and multiplies by PROJECTION."""
    constants = {"projection": PROJECTION, "row_shape": np.array([1, -1])}
    nodes = []
    pixels_name = "image"
    for index, (operator, argument) in enumerate(input_steps):
        output_name = f"step{index}"
        if isinstance(argument, dict):
            nodes.append(helper.make_node(operator, [pixels_name], [output_name], **argument))
        else:
            constants[f"operand{index}"] = np.float32(argument)
            nodes.append(helper.make_node(operator, [pixels_name, f"operand{index}"], [output_name]))
        pixels_name = output_name
    nodes.append(helper.make_node("AveragePool", [pixels_name], ["pooled"], kernel_shape=[16, 16], strides=[16, 16]))
    if reshapes_to_one_row:
        nodes.append(helper.make_node("Reshape", ["pooled", "row_shape"], ["flattened"]))
    else:
        nodes.append(helper.make_node("Flatten", ["pooled"], ["flattened"]))
    nodes.append(helper.make_node("MatMul", ["flattened", "projection"], ["embedding"]))

    inputs = [helper.make_tensor_value_info("image", input_type, input_shape)]
    if has_second_input:
        inputs.append(helper.make_tensor_value_info("landmarks", TensorProto.FLOAT, ["N", 5, 2]))
    outputs = [helper.make_tensor_value_info("embedding", TensorProto.FLOAT, None)]
    initializers = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "face", inputs, outputs, initializers)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)
    return path


ATTENTION_GRAPH = """
<ir_version: 8, opset_import: ["": 18]>
face (float[{batch}, 3, 8, 8] image) => (float[{batch}, 5] embedding) {{
    stem = Conv <strides = [2, 2]> (image, stem_weight)
    activated = PRelu (stem, slopes)
    mixed = Conv (activated, mixing_weight, mixing_bias)
    blurred = Conv <group = 4, pads = [1, 1, 1, 1]> (mixed, blur_filter)
    normalized = BatchNormalization (blurred, norm_scale, norm_bias, running_mean, running_variance)
    enlarged = Resize <mode = "linear"> (normalized, "", resize_scales)
    padded = Pad <mode = "reflect"> (enlarged, pads)
    pooled = AveragePool <kernel_shape = [4, 4], strides = [3, 3], pads = [0, 0, 1, 1]> (padded)
    size = Shape (pooled)
    ones = ConstantOfShape <value = float[1] {{1}}> (size)
    positions = CumSum (ones, last_axis)
    angles = Div (positions, frequencies)
    encoding = Sin (angles)
    encoded = Add (pooled, encoding)
    channels = Reshape (encoded, token_shape)
    patches = Transpose <perm = [0, 2, 1]> (channels)
    tokens = Add (patches, position_embedding)
    unrotated = MatMul (tokens, query_weight)
    queries = Mul (unrotated, rotary_table)
    scores = MatMul (queries, channels)
    biased = Add (scores, distance_bias)
    masked = Add (biased, attention_mask)
    attention = Softmax (masked)
    attended = MatMul (attention, tokens)
    scaled = Mul (attended, layer_scale)
    selected = Mul (scaled, channel_mask)
    first_token = Gather <axis = 1> (selected, zero)
    image_count = Gather (size, zero)
    image_indices = Range (zero, image_count, one)
    rows = Gather (first_token, image_indices)
    embedding = Gemm <transB = 1> (rows, head_weight, head_bias)
}}
"""
ATTENTION_WEIGHT_SHAPES = {
    "stem_weight": (4, 3, 2, 2),
    "slopes": (4, 1, 1),
    "mixing_weight": (4, 4, 1, 1),
    "mixing_bias": (4,),
    "norm_scale": (4,),
    "norm_bias": (4,),
    "position_embedding": (1, 9, 4),
    "query_weight": (4, 4),
    "layer_scale": (4,),
    "head_weight": (5, 4),
    "head_bias": (5,),
}


def write_attention_graph(path, batch_size=None):
    """Write a graph for 8 x 8 images that has each kind of weight and of constant, and shape-dependent values."""
    generator = np.random.default_rng(0)
    constants = {
        "blur_filter": np.tile(np.outer([1, 2, 1], [1, 2, 1]) / 16, (4, 1, 1, 1)),
        "running_mean": generator.normal(size=4),
        "running_variance": 1 + generator.random(4),
        "resize_scales": [1, 1, 2, 2],
        "frequencies": np.reshape([1, 10, 100, 1000], (4, 1, 1)),
        "rotary_table": np.cos(generator.normal(size=(9, 4))),
        "distance_bias": -np.abs(np.subtract.outer(range(9), range(9))),
        "attention_mask": np.tril(np.full((9, 9), -100), -3),
        "channel_mask": [1, 1, 0, 1],
    }
    weights = {name: generator.normal(scale=0.5, size=shape) for name, shape in ATTENTION_WEIGHT_SHAPES.items()}
    integers = {
        "pads": [0, 0, 1, 1, 0, 0, 0, 0],
        "last_axis": 3,
        "token_shape": [batch_size or -1, 4, 9],
        "zero": 0,
        "one": 1,
    }
    proto = onnx.parser.parse_model(ATTENTION_GRAPH.format(batch=batch_size or "N"))
    for arrays, dtype in ((weights | constants, np.float32), (integers, np.int64)):
        proto.graph.initializer.extend(
            numpy_helper.from_array(np.array(values, dtype), name) for name, values in arrays.items()
        )
    onnx.save(proto, path)
    return path
