"""The steps of an evaluation, in order. The options are validated before any image is embedded."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
from torch import Tensor

from fgf.data.benchmark import Benchmark
from fgf.data.conditions import GroupTable
from fgf.data.label_decisions import LabelDecisions
from fgf.errors import FgfError, format_truncated_list
from fgf.evaluation import notes
from fgf.evaluation.benchmark_audit import apply_label_decisions, audit_benchmark
from fgf.evaluation.benchmark_results import BenchmarkResults
from fgf.evaluation.breakdown import get_row_labels
from fgf.evaluation.deployment import Deployment, find_deployment
from fgf.evaluation.identification import Identification, select_galleries
from fgf.evaluation.inputs import ModelInput, get_runnable_models
from fgf.evaluation.layers import LayerAnalysis
from fgf.evaluation.measurement import compare_models
from fgf.evaluation.naming import format_ensemble_name, format_pca_name
from fgf.evaluation.pca import open_pca_training_faces, project_embeddings
from fgf.evaluation.results import Evaluation
from fgf.evaluation.scores import BenchmarkScores
from fgf.evaluation.settings import EvaluationSettings
from fgf.evaluation.spec import ComparisonSpec, ModelRoles
from fgf.evaluation.tables.subjects import build_duplicates_table
from fgf.evaluation.training_sets import build_membership, collect_lineages, find_label_free_source, load_decisions
from fgf.evaluation.validation import find_training_images, validate_evaluation
from fgf.evaluation.verdict import Verdict
from fgf.inference.embed import Embedder
from fgf.inference.preprocessing_check import check_preprocessing
from fgf.inference.thresholds import select_verdict_far
from fgf.metrics.bootstrap import sample_subject_weights
from fgf.metrics.identification import Galleries
from fgf.metrics.pairs import OVERALL_PROTOCOL
from fgf.metrics.scorers import PairScorer
from fgf.overlap.matcher import OverlapMatcher
from fgf.utils.system import select_device


def run_evaluation(
    benchmarks: dict[str, Benchmark],
    inputs: list[ModelInput],
    specs: list[ComparisonSpec],
    settings: EvaluationSettings,
) -> Evaluation:
    """Score `inputs` on `benchmarks`, and compare them as `specs` define. The first spec gives the primary verdict."""
    evaluator = _Evaluator(benchmarks, inputs, specs, _expand_ensembles(settings, inputs))
    scored_benchmarks = {
        name: evaluator.score_benchmark(replace(benchmark, name=name)) for name, benchmark in benchmarks.items()
    }
    scores = {name: scored.scores for name, scored in scored_benchmarks.items()}
    threshold = settings.threshold
    if threshold is not None and next(iter(scores.values())).has_distances:
        threshold = -abs(threshold)  # Distances are negated when they are read.
    deployments = {roles: find_deployment(roles, scores, threshold) for spec in specs for roles in spec.seeds}
    results = {name: evaluator.add_comparisons(scored, deployments) for name, scored in scored_benchmarks.items()}
    results = {name: evaluator.add_layers(compared) for name, compared in results.items()}
    verdicts = []
    for index, spec in enumerate(specs):
        comparisons = {name: results[name].comparisons[index] for name in benchmarks}
        label_free_source = find_label_free_source(evaluator.runnable_models.get(spec.first_seed.evaluated_model))
        verdicts.append(Verdict(spec, comparisons, settings.tolerance, label_free_source))
    return Evaluation(results, verdicts, inputs, settings.workspace)


class _Evaluator:
    """Validates an evaluation's options, and holds the state that its benchmarks share."""

    def __init__(
        self,
        benchmarks: dict[str, Benchmark],
        inputs: list[ModelInput],
        specs: list[ComparisonSpec],
        settings: EvaluationSettings,
    ) -> None:
        self.inputs = inputs
        self.specs = specs
        self.settings = settings
        self.device = select_device(settings.device)
        validate_evaluation(benchmarks, inputs, specs, settings)
        self.runnable_models = get_runnable_models(inputs)
        self.lineages = collect_lineages(benchmarks, inputs, settings)
        self.decisions = load_decisions(benchmarks, self.lineages, settings)
        self.label_decisions = LabelDecisions.read(settings.label_decisions)
        self.group_table = _load_group_table(benchmarks, settings)
        self.layer_analysis = None
        if settings.layers:
            block_names = settings.layers if isinstance(settings.layers, list) else []
            self.layer_analysis = LayerAnalysis(specs[0].seeds if specs else (), self.runnable_models, block_names)

    def score_benchmark(self, full_benchmark: Benchmark) -> BenchmarkResults:
        """Embed, match and score the images of `full_benchmark` that no model was trained on. It compares nothing."""
        settings = self.settings
        training_mask = find_training_images(full_benchmark, self.runnable_models, settings.workspace)
        full_benchmark, keep_mask = apply_label_decisions(full_benchmark, self.label_decisions)
        keep_mask &= ~training_mask
        benchmark = full_benchmark if keep_mask.all() else full_benchmark.take(keep_mask)

        embedder = self._create_embedder(benchmark)
        for name, model in self.runnable_models.items():
            check_preprocessing(model, name, benchmark.faces, settings.workspace, self.device)
        outputs = {
            model_input.name: model_input.compute_outputs(embedder, benchmark, keep_mask) for model_input in self.inputs
        }

        matcher = OverlapMatcher(benchmark, settings.workspace, outputs, self.runnable_models, self.device)
        membership = build_membership(matcher, self.lineages, settings.overlap, self.decisions)

        galleries, identification_notes = select_galleries(benchmark, settings.identify)
        scores = self._compute_scores(benchmark, self._create_scorers(benchmark, outputs, embedder), galleries)

        # Images are read for the duplicate check only if a model reads them too.
        duplicates = build_duplicates_table(benchmark, settings.workspace, can_read_images=bool(self.runnable_models))
        detections = pd.DataFrame(sorted(embedder.detection_problems), columns=["path", "problem"])
        audited_names = self._select_audited_models()
        label_audit = audit_benchmark(scores, {name: outputs[name] for name in audited_names}, self.label_decisions)
        input_notes = [
            *benchmark.notes,
            *notes.generate_norm_notes(benchmark, outputs),
            *identification_notes,
            *notes.generate_image_notes(int(training_mask.sum()), duplicates, detections),
            *(f"{name}: {note}" for name, model in self.runnable_models.items() for note in model.notes),
            *notes.generate_unlabeled_image_notes(scores.user_conditions),
        ]
        return BenchmarkResults(
            scores=scores,
            comparisons=[],
            lineages=self.lineages,
            membership=membership,
            duplicates=duplicates,
            detections=detections,
            label_audit=label_audit,
            input_notes=input_notes,
        )

    def add_comparisons(
        self, results: BenchmarkResults, deployments: dict[ModelRoles, Deployment | None]
    ) -> BenchmarkResults:
        """Compare the models on a scored benchmark, at the thresholds that `deployments` gives each seed."""
        membership = results.membership
        comparisons = [
            compare_models(spec, results.scores, self.lineages, membership, deployments) for spec in self.specs
        ]
        required_sets = comparisons[0].subject_groups.unknown_sets if comparisons else []
        overlap_notes = notes.generate_overlap_notes(self.lineages, membership, required_sets, self.settings.overlap)
        input_notes = [*results.input_notes, *(() if results.benchmark.is_simulated else overlap_notes)]
        return replace(results, comparisons=comparisons, input_notes=input_notes)

    def add_layers(self, results: BenchmarkResults) -> BenchmarkResults:
        """Analyse the blocks of the primary comparison on its benchmark, if `layers` asks for that."""
        if self.layer_analysis is None or results.benchmark.is_simulated:
            return results
        table = self.layer_analysis.build_table(results.comparisons[0], self._create_embedder(results.benchmark))
        return replace(results, layers=table)

    def _create_embedder(self, benchmark: Benchmark) -> Embedder:
        flip = benchmark.flip if self.settings.flip is None else self.settings.flip
        keep_norm = not benchmark.rows_are_images  # Template pooling weights each embedding by its norm.
        return Embedder(benchmark.faces, self.settings.workspace, self.device, flip, keep_norm)

    def _name_configurations(self, model_names: list[str]) -> dict[str, str]:
        """A model that shares its configuration with no other keeps its own name."""
        configurations = {one.name: one.configuration for one in self.inputs if one.configuration}
        seed_counts = Counter(configuration.name for configuration in configurations.values())
        names = {}
        for name in model_names:
            configuration = configurations.get(name)
            if not configuration or not configuration.is_intermediate:
                names[name] = configuration.name if configuration and seed_counts[configuration.name] > 1 else name
        return names

    def _select_audited_models(self) -> list[str]:
        """Return the primary comparison's models, beginning with the oldest, or else the first input."""
        input_names = [model_input.name for model_input in self.inputs]
        role_names = self.specs[0].first_seed.names_by_role.values() if self.specs else ()
        return [name for name in role_names if name in input_names][:2] or input_names[:1]

    def _create_scorers(
        self, benchmark: Benchmark, outputs: dict[str, Tensor], embedder: Embedder
    ) -> dict[str, PairScorer]:
        """Create a scorer for each input, each ensemble and each PCA projection."""
        scorer_inputs: dict[str, Tensor | list[Tensor]] = dict(outputs)
        for members in self.settings.ensembles:
            scorer_inputs[format_ensemble_name(members)] = [outputs[member] for member in members]
        if self.settings.pca:
            training_split = replace(benchmark, faces=open_pca_training_faces(benchmark))
            training_embedder = replace(embedder, faces=training_split.faces)
            keep_mask = np.ones(len(training_split.faces), bool)
            for model_input in self.inputs:
                training_embeddings = model_input.compute_outputs(training_embedder, training_split, keep_mask)
                projected = project_embeddings(outputs[model_input.name], training_embeddings, self.settings.pca)
                scorer_inputs[format_pca_name(model_input.name)] = projected
        weights = sample_subject_weights(len(benchmark.subjects), self.settings.bootstrap)
        return {name: benchmark.create_scorer(values, weights, self.device) for name, values in scorer_inputs.items()}

    def _compute_scores(
        self, benchmark: Benchmark, scorers: dict[str, PairScorer], galleries: Galleries | None
    ) -> BenchmarkScores:
        """Select the FARs, and compute every model's rates at them."""
        impostor_count = int(next(iter(scorers.values())).compute_impostor_weight(OVERALL_PROTOCOL)[0])
        fars = self.settings.select_fars(impostor_count)
        # The whole benchmark comes first, because every subset reuses the impostor scores that this caches.
        for scorer in scorers.values():
            for protocol in benchmark.protocols:
                scorer.compute_rates(protocol, fars)
        baseline_names = {roles.before or roles.control or "" for spec in self.specs for roles in spec.seeds}
        baselines = [scorers[name] for name in baseline_names]  # Not `after`, which the choice must not favor.
        return BenchmarkScores(
            benchmark=benchmark,
            scorers=scorers,
            configuration_names=self._name_configurations(list(scorers)),
            fars=fars,
            verdict_far=self.settings.far or select_verdict_far(benchmark, fars, baselines),
            user_conditions=get_row_labels(self.group_table, benchmark) if self.group_table else {},
            identification=Identification(galleries, scorers) if galleries else None,
        )


def _expand_ensembles(settings: EvaluationSettings, inputs: list[ModelInput]) -> EvaluationSettings:
    """Replace ensembles="all" with one ensemble of every input."""
    if settings.ensembles != "all":
        return settings
    if len(inputs) < 2:
        raise FgfError(f"ensembles=all needs two or more models, got {len(inputs)}.")
    return settings.model_copy(update={"ensembles": [[model_input.name for model_input in inputs]]})


def _load_group_table(benchmarks: dict[str, Benchmark], settings: EvaluationSettings) -> GroupTable | None:
    """Read the file `settings.groups`, if there is one. It must label a row of at least one benchmark."""
    if not settings.groups:
        return None
    table = GroupTable(settings.groups)
    if not any(get_row_labels(table, benchmark) for benchmark in benchmarks.values()):
        raise FgfError(
            f"{table.file} lists {format_truncated_list(table.labels)}, but no benchmark has such a person or image."
        )
    return table
