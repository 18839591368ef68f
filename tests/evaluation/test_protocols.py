"""The standard benchmarks' protocols, from files to tables: DFW, pair lists, .bin suites and IJB."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch.nn.functional import normalize

import fgf
from fgf.cli import evaluate
from fgf.data.benchmark import BenchmarkSettings, open_benchmark
from fgf.data.crops import Crops
from fgf.metrics.tenfold import compute_tenfold_accuracy, find_best_insightface_threshold
from testbed.builders import make_jpeg, save_npz, write_file
from testbed.embeddings import DFW_PATHS, compute_sklearn_gar
from testbed.plain_sklearn import build_dfw_mask

IJB_SUBJECT_COUNT = 40
IJB_TEMPLATE_COUNT = 120
PLACEHOLDER_LANDMARKS = "9.5 " * 10


@pytest.mark.parametrize("mask_codes", [[0, 1, 2, 3, 4], [0, 1, 1, 2, 2]])
def test_dfw_mask_must_agree_with_the_file_names(role_files, mask_codes):
    write_file(Path("dfw/Testing_data_face_name.txt"), "\n".join(DFW_PATHS))
    mask = np.array(mask_codes)[build_dfw_mask(DFW_PATHS)]
    np.savetxt("dfw/Testing_data_mask_matrix.txt", mask, "%d")
    assert len(fgf.evaluate([role_files["before"]], "dfw", fars=[0.001], bootstrap=0).results) == 6
    mask[0, 1] = 0
    np.savetxt("dfw/Testing_data_mask_matrix.txt", mask, "%d")
    with pytest.raises(fgf.FgfError, match=r"disagrees .* on 1 pairs"):
        fgf.evaluate([role_files["before"]], "dfw")


@torch.no_grad()
def test_pair_lists_get_tenfold_accuracy_and_bin_files_are_flipped(pretrained_model):
    lines = ["10\t1"]
    images = []
    for subject in range(10):
        next_subject = (subject + 1) % 10
        for image_index in (1, 2):
            write_file(Path(f"lfw/P{subject}/P{subject}_000{image_index}.jpg"), make_jpeg(subject, image_index))
        lines += [f"P{subject}\t1\t2", f"P{subject}\t1\tP{next_subject}\t2"]
        images += [make_jpeg(subject, 1), make_jpeg(subject, 2), make_jpeg(subject, 1), make_jpeg(next_subject, 2)]
    is_genuine = torch.tensor([True, False] * 10)
    write_file(Path("pairs.txt"), "\n".join(lines))
    bin_file = write_file(Path("lfw.bin"), pickle.dumps((images, is_genuine.tolist())))

    from_list = fgf.evaluate([pretrained_model], {"kind": "pairs", "root": "lfw"}, flip=True, bootstrap=0)
    from_bin = fgf.evaluate([pretrained_model], bin_file, bootstrap=0)
    assert from_list.summary.eer[0] == from_bin.summary.eer[0]
    crops = Crops(from_bin.benchmark.faces, 48, 48 / 56).load([0, 1])
    # InsightFace adds the two embeddings before it normalizes them.
    first, second = normalize(pretrained_model.features(crops) + pretrained_model.features(crops.flip(3)))
    scores = from_bin.benchmark_results["lfw"].scores.scorers["model1"].listed.scores
    assert scores[0] == pytest.approx(float(first @ second), abs=1e-4)
    assert from_list.summary.accuracy[0] == pytest.approx(compute_tenfold_accuracy(scores, is_genuine).mean())
    grid_accuracies = compute_tenfold_accuracy(scores, is_genuine, find_best_insightface_threshold)
    assert from_bin.summary.accuracy[0] == pytest.approx(grid_accuracies.mean())


def test_directory_of_bin_files_is_a_suite(study, capsys):
    subject_pairs = [(index // 2, index // 2 + index % 2) for index in range(24)]
    is_genuine = [first == second for first, second in subject_pairs]
    for name in ("lfw", "agedb_30"):
        images = []
        for first, second in subject_pairs:
            images += [make_jpeg(first, len(name)), make_jpeg(second, len(name) + 1)]
        write_file(Path(f"suite/{name}.bin"), pickle.dumps((images, is_genuine), protocol=2))
    model_path = next(study.glob("pretrain-*"))
    evaluate.main([f"models=[{model_path}]", "benchmark.root=suite", "out=out", "logger=csv", "report=false"])
    summary = pd.read_csv("out/summary.csv")
    assert summary.benchmark.tolist() == ["agedb_30", "lfw"]
    assert f"{100 * summary.accuracy.mean():.2f}" in capsys.readouterr().out
    evaluation = fgf.evaluate([model_path], benchmarks={"s": "suite"}, bootstrap=0)
    assert list(evaluation.benchmark_results) == ["s-agedb_30", "s-lfw"]


def get_template_id(template_index):
    """IJB's template ids are not consecutive."""
    return 7 * template_index + 3


@pytest.fixture
def ijb_reference():
    """Write IJBC/meta and model.npz, in which each subject has one gallery template and two probe templates.

    Returns the unit templates, pooled by brute force, and the (pairs, 2) template indices.
    """
    rng = np.random.default_rng(0)
    templates = rng.permutation(np.repeat(np.arange(IJB_TEMPLATE_COUNT), rng.integers(1, 7, IJB_TEMPLATE_COUNT)))
    image_count = len(templates)
    media = rng.integers(0, 3, image_count)
    confidences = rng.uniform(0.3, 1, image_count).round(3)
    centers = rng.normal(size=(IJB_SUBJECT_COUNT, 16))
    embeddings = centers[templates % IJB_SUBJECT_COUNT] + 1.5 * rng.normal(size=(image_count, 16))
    embeddings *= rng.uniform(5, 30, (image_count, 1))
    names = [f"{index + 1}.jpg" for index in range(image_count)]
    probe_templates = range(IJB_SUBJECT_COUNT, IJB_TEMPLATE_COUNT)
    pairs = [
        (gallery, probe)
        for gallery in range(IJB_SUBJECT_COUNT)
        for probe in probe_templates
        if (gallery + probe) % 5 != 1
    ]

    lines_by_file = {
        "name_5pts_score.txt": [
            f"{name} {PLACEHOLDER_LANDMARKS}{confidence}" for name, confidence in zip(names, confidences, strict=True)
        ],
        "face_tid_mid.txt": [
            f"{name} {get_template_id(template)} {media_id}"
            for name, template, media_id in zip(names, templates, media, strict=True)
        ],
        "template_pair_label.txt": [
            f"{get_template_id(gallery)} {get_template_id(probe)} {int(probe % IJB_SUBJECT_COUNT == gallery)}"
            for gallery, probe in pairs
        ],
    }
    search_lists = {"gallery_G1": range(15), "gallery_G2": range(15, IJB_SUBJECT_COUNT), "probe_mixed": probe_templates}
    for list_name, indices in search_lists.items():
        rows = [f"{get_template_id(index)},{index % IJB_SUBJECT_COUNT},img/1.jpg" for index in indices]
        lines_by_file[f"1N_{list_name}.csv"] = ["TEMPLATE_ID,SUBJECT_ID,FILENAME", *rows]
    for file_name, lines in lines_by_file.items():
        write_file(Path(f"IJBC/meta/ijbc_{file_name}"), "\n".join(lines) + "\n")
    save_npz(Path("model.npz"), [f"loose_crop/{name}" for name in names[::-1]], embeddings[::-1])

    weighted_embeddings = embeddings * confidences[:, None]
    pooled = np.zeros((IJB_TEMPLATE_COUNT, 16))
    for template, media_id in set(zip(templates, media, strict=True)):
        pooled[template] += weighted_embeddings[(templates == template) & (media == media_id)].mean(axis=0)
    return pooled / np.linalg.norm(pooled, axis=1, keepdims=True), np.array(pairs)


@pytest.mark.parametrize("has_windows_formatting", [False, True])
def test_ijb_equals_brute_force(ijb_reference, has_windows_formatting):
    if has_windows_formatting:
        for path in Path("IJBC/meta").glob("*.txt"):
            write_file(path, "\ufeff" + path.read_text().replace(" ", "\t").replace("\n", "\r\n\r\n"))
    report_option = f"report={has_windows_formatting}"  # One report is enough, and it takes most of the time.
    evaluate.main(["models=[model.npz]", "benchmark.root=IJBC", "out=out", "logger=csv", "bootstrap=50", report_option])

    templates, pairs = ijb_reference
    cosines = (templates[pairs[:, 0]] * templates[pairs[:, 1]]).sum(axis=1)
    is_genuine = pairs[:, 1] % IJB_SUBJECT_COUNT == pairs[:, 0]
    expected_gars = [compute_sklearn_gar(cosines[is_genuine], cosines[~is_genuine], far) for far in (0.01, 0.001)]
    assert pd.read_csv("out/results.csv").gar.tolist() == pytest.approx(expected_gars)
    gallery, probes = np.split(templates, [IJB_SUBJECT_COUNT])
    mates = np.arange(len(probes)) % IJB_SUBJECT_COUNT
    is_in_mates_gallery = (mates[:, None] < 15) == (np.arange(IJB_SUBJECT_COUNT) < 15)
    is_rank_one = np.where(is_in_mates_gallery, probes @ gallery.T, -1).argmax(axis=1) == mates
    assert pd.read_csv("out/identification.csv").estimate[0] == pytest.approx(is_rank_one.mean())


@pytest.mark.usefixtures("ijb_reference")
def test_ijb_pools_unnormalized_embeddings_with_horizontal_flips():
    benchmark = open_benchmark(BenchmarkSettings(root="IJBC"), Path("runs"))
    landmark_file = Path("IJBC/meta/ijbc_name_5pts_score.txt")
    landmarks = "38 52 74 52 56 72 42 92 71 92 "
    write_file(landmark_file, landmark_file.read_text().replace(PLACEHOLDER_LANDMARKS, landmarks))
    for index, name in enumerate(benchmark.paths):
        write_file(Path("IJBC/loose_crop") / name, make_jpeg(int(benchmark.faces.labels[index]), index))
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.AvgPool2d(8), torch.nn.Flatten(), torch.nn.Linear(3 * 14**2, 16))
    model = fgf.wrap(network, size=112, aligned=True)
    model.is_preprocessing_trusted = True

    evaluation = fgf.evaluate({"model": model}, "IJBC", bootstrap=0)
    faces = evaluation.benchmark.faces
    crops = np.stack([faces.load_face(index, 112, align=True) for index in range(len(faces))])
    images = torch.tensor(crops).permute(0, 3, 1, 2)
    expected = benchmark.pool_embeddings(model.features(images) + model.features(images.flip(3))).detach()
    actual = evaluation.benchmark_results["ijbc"].scores.scorers["model"].embeddings
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-4)
