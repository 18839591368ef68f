import pytest

import fgf


@pytest.fixture(scope="session")
def demo_identity_names(demo):
    """The names in the demo's benchmark and old set, with underscores for spaces."""
    names = [*fgf.open_faces(demo / "dfw").identities, *fgf.open_faces(demo / "msceleb").identities]
    return {name.replace(" ", "_") for name in names}
