"""The images and the options of the stored workspaces. They determine the stage keys, so they must not change.

The images are PPM files, whose bytes do not depend on an encoder's version.
"""

import numpy as np

IDENTITY_RANGES = {"old": range(16), "new": range(14, 30), "test": range(40, 50), "general": range(50, 80)}
TINY_MODEL = ["model=small", "model.size=8", "model.args.width=2", "model.args.embedding=8"]
RECIPE = ["recipe.steps=20", "recipe.batch_size=8", "trainer.verifications=1", "logger=csv"]


def write_faces(root):
    """Write one dataset for each of IDENTITY_RANGES under `root`. old/ and new/ share two identities."""
    for dataset_name, identities in IDENTITY_RANGES.items():
        for identity in identities:
            first_name = "ABCDEFG"[identity % 7] * 4
            last_name = "HJKLMNPQRSTV"[identity // 7] * 5
            directory = root / dataset_name / f"{first_name}_{last_name}"
            directory.mkdir(parents=True)
            face = np.random.RandomState(identity).randint(60, 196, (4, 4, 3))
            for image_index in range(7):
                seed = [identity, image_index, len(dataset_name), ord(dataset_name[0])]
                noise = np.random.RandomState(seed).randint(-60, 60, (8, 8, 3))
                pixels = (face.repeat(2, 0).repeat(2, 1) + noise).repeat(2, 0).repeat(2, 1).astype(np.uint8)
                (directory / f"{image_index}.ppm").write_bytes(b"P6 16 16 255\n" + pixels.tobytes())
    return root
