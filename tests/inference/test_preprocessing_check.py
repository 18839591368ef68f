"""The check for wrong preprocessing, with published models on real faces."""

import pytest

import fgf
from fgf import FgfError


def test_wrong_channel_order_is_detected(real_data, real_models):
    model = {"path": str(real_models / "edgeface_xxs.pt"), "preprocessing": {"bgr": True}}
    with pytest.raises(FgfError, match=r"clearly better.*\n.*mean:\[127.5.*bgr:false"):
        fgf.evaluate([model], real_data / "mfr2")


def test_wrong_normalization_is_detected_unless_the_check_is_disabled(real_data, real_models):
    path = real_models / "mobilefacenet_msceleb.onnx"
    with pytest.raises(FgfError, match=r"mean:\[123.675"):
        fgf.evaluate([path], real_data / "mfr2")
    tables = fgf.evaluate([{"path": str(path), "check": False}], real_data / "mfr2", bootstrap=0)
    assert tables.results.gar[0] > 0.3
