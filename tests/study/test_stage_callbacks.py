"""Verification of a study's benchmarks during training."""

from pathlib import Path
from unittest.mock import Mock

from tests.study.custom_study import evaluate_latest_study, read_table, train_custom_stage


def test_evaluation_reuses_the_first_and_last_verified_embeddings(role_datasets, external_model_file, monkeypatch):
    train_custom_stage(f"init={external_model_file}", "trainer.verifications=3")
    assert len(list(Path("runs/cache").glob("embeddings-*/"))) == 3  # The third is that of the label audit.
    monkeypatch.setattr("fgf.inference.embed.embed_batches", Mock(side_effect=AssertionError("The cache was missed.")))
    evaluate_latest_study()
    assert set(read_table("results").model) == {"external", "finetune"}
