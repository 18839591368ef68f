"""Mixed precision under vmap, which runs the graphs that have a fixed batch size."""

import torch
from torch import Tensor


def apply_autocast(x: Tensor, *operands: Tensor | None) -> list:
    """Return `x` and `operands` in autocast's dtype, if autocast is enabled on their device.

    vmap decomposes some functions before autocast sees them, and their parts reject operands of different dtypes.
    """
    device_type = x.device.type
    if not torch.amp.is_autocast_available(device_type) or not torch.is_autocast_enabled(device_type):
        return [x, *operands]
    dtype = torch.get_autocast_dtype(device_type)
    return [None if tensor is None else tensor.to(dtype) for tensor in (x, *operands)]
