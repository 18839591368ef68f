"""YuNet's weights, and its outputs against OpenCV's."""

from unittest.mock import Mock

import numpy as np
import pytest

from fgf import FgfError
from fgf.data.alignment.detector import get_weights_file
from fgf.data.alignment.yunet import Yunet
from testbed.builders import write_file


def test_weights_are_downloaded_from_the_hub_and_verified(tmp_path, monkeypatch):
    download = Mock(return_value=write_file(tmp_path / "download", "other content"))
    monkeypatch.delenv("FGF_DETECTOR", raising=False)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    with pytest.raises(FgfError, match="SHA-256 differs"):
        get_weights_file()
    download.assert_called_once_with("opencv/face_detection_yunet", "face_detection_yunet_2023mar.onnx")


def test_yunet_matches_opencv(real_data, real_models):
    import cv2

    network = Yunet(get_weights_file(), 224)
    reference = cv2.FaceDetectorYN.create(str(get_weights_file()), "", (224, 224), 0.5)
    for file in sorted((real_data / "lfw").glob("*/*.jpg"))[::80]:
        bgr = cv2.resize(cv2.imread(str(file)), (224, 224))
        _, expected = reference.detect(bgr)
        faces, scores = network(bgr[:, :, ::-1])
        np.testing.assert_allclose(np.column_stack([faces.reshape(-1, 14), scores]), expected, atol=1e-3)
    assert len(network(np.zeros((224, 224, 3), np.uint8))[0]) == 0
