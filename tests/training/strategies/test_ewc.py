"""Elastic weight consolidation."""

from unittest.mock import Mock

import torch
from torch.func import functional_call, grad, vmap

import fgf
from fgf.training.strategies import ewc


def test_fisher_diagonal_uses_per_sample_gradients_in_eval_mode(strategy_setup, step):
    model = strategy_setup.model.eval()
    classifier = strategy_setup.classifier
    labels = torch.arange(len(step.pixels))

    def compute_sample_loss(weights, image, label):
        features = functional_call(model.backbone, weights, (image[None] / 127.5 - 1,))
        return classifier(features, label[None])

    compute_sample_gradients = vmap(grad(compute_sample_loss), in_dims=(None, 0, 0))
    gradients = compute_sample_gradients(dict(model.backbone.named_parameters()), step.pixels, labels)
    expected = [gradient.square().mean(dim=0) for gradient in gradients.values()]
    actual = ewc.compute_fisher_diagonal(model.train(), classifier, step.pixels, labels)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-2)


def test_frozen_parameter_is_not_penalized(run_finetune, pretrain_stage, demo):
    model = fgf.load_model(pretrain_stage)
    frozen_weight, trained_weight = list(model.backbone.parameters())[:2]
    frozen_weight.requires_grad_(False)
    tuned_model = run_finetune(ewc.Ewc(samples=4), model, old=demo / "msceleb", steps=3)
    tuned_weights = list(tuned_model.backbone.parameters())
    assert torch.equal(tuned_weights[0], frozen_weight)
    assert not torch.equal(tuned_weights[1], trained_weight)


def test_samples_are_of_distinct_random_identities(strategy_setup, monkeypatch):
    compute_fisher_diagonal = Mock(return_value=[torch.ones(1)])
    monkeypatch.setattr(ewc, "compute_fisher_diagonal", compute_fisher_diagonal)
    ewc.Ewc(strength=1, samples=8).compute_importances(strategy_setup)
    labels = compute_fisher_diagonal.call_args.args[-1].tolist()
    assert len(set(labels)) == 8
    assert sorted(labels) != list(range(8))
