"""The training sets that an evaluation refers to, and which benchmark subjects are in them."""

from collections.abc import Mapping

from fgf.data.benchmark import Benchmark
from fgf.data.names import normalize_name
from fgf.errors import FgfError
from fgf.evaluation.inputs import ModelInput
from fgf.evaluation.naming import format_ensemble_name, format_pca_name
from fgf.evaluation.settings import EvaluationSettings
from fgf.models.card import TrainingSet
from fgf.models.face_model import FaceModel
from fgf.overlap.lineage import Lineages
from fgf.overlap.matcher import OverlapMatcher, OverlapSource
from fgf.overlap.matches import Decisions, apply_decisions, read_decisions
from fgf.overlap.membership import Membership


def collect_lineages(
    benchmarks: dict[str, Benchmark], inputs: list[ModelInput], settings: EvaluationSettings
) -> Lineages:
    """Register the sets in each model's lineage, and those that `settings.overlap` names.

    A PCA model has the lineage of its source, and an ensemble the lineages of all its members.
    """
    lineages = Lineages()
    labels_by_model = lineages.labels_by_model
    for model_input in inputs:
        if (lineage := model_input.get_lineage()) is not None:
            labels = list(dict.fromkeys(map(lineages.register_training_set, lineage)))
            labels_by_model[model_input.name] = labels
            labels_by_model[format_pca_name(model_input.name)] = labels
    for members in settings.ensembles:
        labels = [label for member in members for label in labels_by_model.get(member, ())]
        labels_by_model[format_ensemble_name(members)] = labels

    set_names = list(settings.overlap)
    has_subject_table = any(benchmark.subject_table for benchmark in benchmarks.values())
    if has_subject_table and "msceleb" in set_names and "new" not in [*set_names, *lineages.training_sets]:
        set_names.append("vggface2")  # The paper's new set, whose members the subject table lists.
    for set_name in set_names:
        lineages.training_sets.setdefault(set_name, TrainingSet(set=set_name))
    return lineages


def load_decisions(benchmarks: dict[str, Benchmark], lineages: Lineages, settings: EvaluationSettings) -> Decisions:
    """Read the file `settings.decisions`, if there is one. Every set in it must be in `lineages`."""
    if not settings.decisions:
        return {}
    subjects = [subject for benchmark in benchmarks.values() for subject in benchmark.subjects]
    decisions = read_decisions(settings.decisions, subjects)
    known_sets = {normalize_name(label) for label in lineages.training_sets}
    for set_name in decisions:
        if set_name not in known_sets:
            raise FgfError(
                f"{settings.decisions} is about the set {set_name!r}. Add +overlap={set_name}, or correct it."
            )
    return decisions


def build_membership(
    matcher: OverlapMatcher, lineages: Lineages, sources: Mapping[str, OverlapSource], decisions: Decisions
) -> Membership:
    """Match the subjects of `matcher.benchmark` with each training set, and apply the user's `decisions`."""
    subjects = matcher.benchmark.subjects
    matches_by_set = {}
    for label, training_set in lineages.training_sets.items():
        matches = matcher.match_training_set(training_set, sources.get(training_set.set, OverlapSource()))
        if matches is not None:
            matches_by_set[label] = apply_decisions(matches, decisions.get(normalize_name(label), {}), subjects)
    return Membership(len(subjects), matches_by_set)


def find_label_free_source(model: FaceModel | None) -> str:
    """Return what took the place of labels in the last training of `model`, or "" if it had labels."""
    lineage = model.card.lineage if model else None
    options = lineage[-1].subset if lineage else {}
    if options.get("labels") == "cluster":
        return "pseudo-labels"
    return "simulated occlusions" if options.get("from_reference") else ""
