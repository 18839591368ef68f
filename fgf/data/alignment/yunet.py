"""YuNet (Wu, Peng and Yu, 2023) in ONNX Runtime. It matches OpenCV's FaceDetectorYN, and is three times as fast."""

from pathlib import Path

import numpy as np

STRIDES = (8, 16, 32)
HEADS = ("cls", "obj", "bbox", "kps")  # Class score, object score, box and landmarks.
SCORE_THRESHOLD = 0.5
NMS_IOU_THRESHOLD = 0.3


class Yunet:
    """A thread-safe YuNet session for square inputs of `side` pixels, which must be a multiple of 32."""

    def __init__(self, file: Path, side: int) -> None:
        import onnx
        import onnxruntime

        model = onnx.load(file)
        for dimension in model.graph.input[0].type.tensor_type.shape.dim[2:]:
            dimension.dim_value = side
        model.graph.ClearField("output")
        for head in HEADS:  # Each has one output for each stride, which the session concatenates faster than NumPy.
            model.graph.node.append(
                onnx.helper.make_node("Concat", [f"{head}_{stride}" for stride in STRIDES], [head], axis=1)
            )
            model.graph.output.append(onnx.helper.make_tensor_value_info(head, onnx.TensorProto.FLOAT, None))
        model.graph.ClearField("value_info")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = 4  # Fatal errors only.
        self.session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])

        grids = [np.indices((side // stride, side // stride))[::-1].reshape(2, -1).T for stride in STRIDES]
        self.anchors = np.concatenate(grids).astype(np.float32)  # (anchors, 2) x and y, in units of the stride.
        self.anchor_strides = np.repeat(np.array(STRIDES, np.float32), [len(grid) for grid in grids])

    def __call__(self, rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Detect faces in (side, side, 3) pixels.

        Returns:
            (faces, 7, 2): each box's top-left corner, its size, and five landmarks; and the descending (faces,) scores.
        """
        import cv2

        bgr_batch = np.array(cv2.split(rgb)[::-1], np.float32)[None]
        outputs = self.session.run(None, {"input": bgr_batch})
        class_scores, object_scores, boxes, landmark_offsets = (output[0] for output in outputs)
        scores = np.sqrt(class_scores * object_scores)[:, 0]
        indices = np.flatnonzero(scores >= SCORE_THRESHOLD)
        if not len(indices):
            return np.empty((0, 7, 2), np.float32), scores[indices]
        anchors = self.anchors[indices, None]
        sizes = np.exp(boxes[indices, None, 2:])
        corners = anchors + boxes[indices, None, :2] - sizes / 2
        landmarks = anchors + landmark_offsets[indices].reshape(-1, 5, 2)
        faces = np.concatenate([corners, sizes, landmarks], axis=1) * self.anchor_strides[indices, None, None]
        integer_boxes = faces[:, :2].reshape(-1, 4).astype(int).tolist()
        nms_indices = cv2.dnn.NMSBoxes(integer_boxes, scores[indices].tolist(), SCORE_THRESHOLD, NMS_IOU_THRESHOLD)
        return faces[list(nms_indices)], scores[indices[list(nms_indices)]]
