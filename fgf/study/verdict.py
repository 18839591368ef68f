"""The verdict with which train.py ends: one fine-tune against the model that it started from."""

from fgf.evaluation.evaluator import run_evaluation
from fgf.evaluation.inputs import create_model_input
from fgf.evaluation.label_issues import describe_issues
from fgf.evaluation.settings import EvaluationSettings
from fgf.evaluation.spec import ComparisonSpec, ModelRoles
from fgf.evaluation.verdict import Verdict
from fgf.study.stages import Stage
from fgf.study.study import Study
from fgf.study.workspace import find_study, is_search_key, list_finished_stages
from fgf.utils.console import log_message


def evaluate_finetune(study: Study, stage: Stage) -> Verdict:
    """Compare `stage` with its origin on the study's benchmarks, with the embeddings that training cached."""
    origin = stage.origin
    assert origin
    after_name = "-".join([stage.name, *stage.strategy_names])
    before_name = origin.name if origin.name != after_name else "before"
    inputs = [
        create_model_input(study.load_model(origin), before_name),
        create_model_input(study.load_model(stage), after_name),
    ]
    job = study.job
    finished_keys = list_finished_stages(find_study(job.workspace, study.name), job.workspace)
    spec = ComparisonSpec(
        seeds=(ModelRoles(before=before_name, after=after_name),),
        strategies=stage.strategy_names,
        has_auto_alternative=any(map(is_search_key, finished_keys)),
    )
    settings = EvaluationSettings(
        workspace=job.workspace,
        device=job.trainer.accelerator,
        identify=False,
        label_decisions=job.data.label_decisions,
    )
    evaluation = run_evaluation(study.data.benchmarks, inputs, [spec], settings)
    for name, results in evaluation.benchmark_results.items():
        if results.label_audit:
            findings = describe_issues(results.label_audit.issues.table)
            log_message(f"In the benchmark {name}, {findings}. The report of evaluate.py shows them.")
    return evaluation.verdicts[0]
