"""EdgeFace's fine-tune as a script of OpenCV, PyTorch and scikit-learn, with no confidence intervals.

python -m benchmarks.plain_finetune WEIGHTS NEW_DIRECTORY GENERAL_DIRECTORY VERIFICATION_COUNT
"""

import os
import sys
from pathlib import Path

import cv2
import numpy as np
import timm
import torch
from sklearn.metrics import roc_curve
from torch.nn.functional import cross_entropy, normalize, one_hot

ARCFACE_LANDMARKS = np.float32([(38.29, 51.70), (73.53, 51.50), (56.03, 71.74), (41.55, 92.37), (70.73, 92.20)])
DETECTOR_PADDING = 32
TEST_IMAGES_PER_IDENTITY = 10
BATCH_SIZE = 32
EPOCH_COUNT = 4


def load_aligned_face(path, detector):
    """Return the face nearest to the image's centre as RGB (112, 112, 3), or the resized image if it has no face."""
    image = cv2.imread(str(path))
    scale = 160 / max(image.shape)
    resized = cv2.resize(image, None, fx=scale, fy=scale)
    padded = cv2.copyMakeBorder(resized, *[DETECTOR_PADDING] * 4, cv2.BORDER_CONSTANT)
    padded_size = padded.shape[1::-1]
    detector.setInputSize(padded_size)
    _, detections = detector.detect(padded)
    if detections is None:
        return cv2.resize(image, (112, 112))[:, :, ::-1]
    box_centres = detections[:, :2] + detections[:, 2:4] / 2
    distances = np.abs(box_centres - np.array(padded_size) / 2).sum(axis=1)
    landmarks = (detections[distances.argmin(), 4:14].reshape(5, 2) - DETECTOR_PADDING) / scale
    matrix, _ = cv2.estimateAffinePartial2D(landmarks, ARCFACE_LANDMARKS, method=cv2.LMEDS)
    return cv2.warpAffine(image, matrix, (112, 112))[:, :, ::-1]


def list_identity_paths(root, rng):
    """Return a shuffled list of image paths for each subdirectory of `root`."""
    return [rng.permutation(sorted(directory.rglob("*.jpg"))).tolist() for directory in sorted(Path(root).iterdir())]


def load_dataset(identity_paths):
    """Return uint8 images, (N, 3, 112, 112), and their labels, from a list of paths for each identity."""
    detector = cv2.FaceDetectorYN.create(os.environ["FGF_DETECTOR"], "", (224, 224), 0.5)
    images = []
    labels = []
    for label, paths in enumerate(identity_paths):
        images += [load_aligned_face(path, detector) for path in paths]
        labels += [label] * len(paths)
    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2).contiguous(), torch.tensor(labels)


def load_splits(new_root, general_root):
    """Return the training set, and a test set from each of the two directories."""
    rng = np.random.default_rng(0)
    new_identities = list_identity_paths(new_root, rng)
    general_identities = list_identity_paths(general_root, rng)
    untrained_count = len(new_identities) // 4
    untrained_identities = new_identities[:untrained_count]
    trained_identities = new_identities[untrained_count:]
    general_test_identities = general_identities[: round(0.6 * len(general_identities))]

    training_set = load_dataset([paths[TEST_IMAGES_PER_IDENTITY:] for paths in trained_identities])
    held_out_paths = [paths[:TEST_IMAGES_PER_IDENTITY] for paths in trained_identities]
    new_test_set = load_dataset(untrained_identities + held_out_paths)
    general_test_set = load_dataset([paths[:TEST_IMAGES_PER_IDENTITY] for paths in general_test_identities])
    return training_set, [new_test_set, general_test_set]


@torch.no_grad()
def embed_images(model, images):
    """Return the unit embeddings of uint8 `images`."""
    return normalize(torch.cat([model.eval()(batch / 127.5 - 1) for batch in images.split(64)]))


def compute_gar(model, images, labels):
    """Return the GAR at a FAR of 1e-4, over all pairs of `images`."""
    embeddings = embed_images(model, images)
    rows, columns = np.triu_indices(len(labels), 1)
    scores = (embeddings @ embeddings.T).numpy()[rows, columns]
    fars, gars, _ = roc_curve(labels[rows] == labels[columns], scores)
    return gars[fars <= 1e-4].max()


def main(weights_path, new_root, general_root, verification_count):
    """Fine-tune with CosFace, and print both test sets' GAR at the start and `verification_count` more times."""
    (images, labels), test_sets = load_splits(new_root, general_root)
    model = timm.create_model("edgenext_xx_small", num_classes=512)
    model.load_state_dict({name.removeprefix("model."): value for name, value in torch.load(weights_path).items()})
    print([compute_gar(model, *test_set) for test_set in test_sets])

    class_centres = torch.nn.Parameter(normalize(one_hot(labels).T.float() @ embed_images(model, images)))
    step_count = EPOCH_COUNT * len(images) // BATCH_SIZE
    verification_interval = step_count // int(verification_count)
    optimizer = torch.optim.AdamW([*model.parameters(), class_centres], 1e-4)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, step_count)
    for step in range(1, step_count + 1):
        indices = torch.randint(len(images), (BATCH_SIZE,))
        flip_mask = torch.rand(BATCH_SIZE, 1, 1, 1) < 0.5
        batch = torch.where(flip_mask, images[indices].flip(3), images[indices])
        cosines = normalize(model.train()(batch / 127.5 - 1)) @ normalize(class_centres).T
        margins = 0.2 * one_hot(labels[indices], len(class_centres))
        optimizer.zero_grad()
        cross_entropy(30 * (cosines - margins), labels[indices]).backward()
        optimizer.step()
        scheduler.step()
        if step % verification_interval == 0:
            print([compute_gar(model, *test_set) for test_set in test_sets])
    torch.save(model.state_dict(), os.devnull)


if __name__ == "__main__":
    main(*sys.argv[1:])
