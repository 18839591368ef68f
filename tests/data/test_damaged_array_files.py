from pathlib import Path

import numpy as np
import pytest

from fgf import FgfError
from fgf.data.cache import load_or_build_arrays
from fgf.data.parsing.npz import read_npz


@pytest.mark.parametrize("file_name", ["values.npy", "contents.json"])
@pytest.mark.parametrize("remaining_fraction", [0, 0.01, 0.5])
def test_truncated_cache_file_is_rebuilt(tmp_path, file_name, remaining_fraction):
    def load_values():
        return load_or_build_arrays(tmp_path, "kind", "key", lambda: {"values": np.arange(1000)}, always=True)["values"]

    load_values()
    path = next(tmp_path.glob(f"cache/kind-*/{file_name}"))
    path.write_bytes(path.read_bytes()[: int(remaining_fraction * path.stat().st_size)])
    assert load_values().tolist() == list(range(1000))


def test_npz_is_read_in_any_memory_layout_and_rejected_when_corrupted():
    embeddings = np.random.default_rng(0).normal(size=(400, 24))
    paths = [f"subject/{index}.jpg" for index in range(len(embeddings))]
    path = Path("model.npz")
    np.savez(path, paths=paths, embeddings=np.asfortranarray(embeddings.astype(">f8")))
    assert np.array_equal(read_npz(path)[1], embeddings)

    content = bytearray(path.read_bytes())
    content[-2000] ^= 1
    path.write_bytes(content)
    with pytest.raises(FgfError, match=r"Cannot read model\.npz"):
        read_npz(path)
