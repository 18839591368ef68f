"""The FARs at which results are reported by default, and the limits that select the verdict's FAR among them."""

DEFAULT_FAR = 0.01
DEFAULT_FARS = (DEFAULT_FAR, 0.001)
STRICTER_FARS = (1e-4, 1e-5, 1e-6)  # Added where a benchmark has enough impostor pairs.

# The verdict uses the strictest FAR that allows MIN_FALSE_ACCEPTS, and at which the old model's GAR reaches MIN_GAR.
MIN_FALSE_ACCEPTS = 50
MIN_GAR = 0.5
