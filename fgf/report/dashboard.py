"""The W&B dashboard: a saved view of a project's runs."""

from typing import Any

from fgf.evaluation.ratios import RATIOS
from fgf.metrics.forgetting import MATCHED_CONTRAST_ROLES
from fgf.metrics.operating_points import DEFAULT_FAR, DEFAULT_FARS
from fgf.metrics.pairs import OVERALL_PROTOCOL
from fgf.utils.formatting import format_far
from fgf.utils.tracking import STEP_KEY, format_gar_key

SUBSET_LABELS = {"old_only": "Old people", "new_only": "New people", "unseen": "Unseen people"}


def create_dashboard(entity: str, project: str) -> Any:
    """Create an unsaved `wandb_workspaces` workspace for the W&B project `entity`/`project`."""
    import wandb_workspaces.reports.v2 as panels
    import wandb_workspaces.workspaces as workspaces

    def create_line_plot(title: str, key: str) -> Any:
        return panels.LinePlot(title=title, x=STEP_KEY, y=[key])

    def create_gar_plot(subset: str, far: float, title_prefix: str = "") -> Any:
        title = f"{title_prefix}GAR at {format_far(far)} FAR"
        return create_line_plot(title, format_gar_key(subset, OVERALL_PROTOCOL, far))

    change_keys = [f"change_{group}" for group in ("all", "old", "new", "unseen")]
    roc_fields = {"x": "log10_far", "y": "gar", "stroke": "model"}
    roc_chart = panels.CustomChart.from_table(f"roc/p{OVERALL_PROTOCOL}_table", roc_fields, {"title": "ROC"})
    roc_chart.chart_name = "wandb/line/v0"
    panels_by_section = {
        "Forgetting, from pretraining into the fine-tune": [
            create_gar_plot(subset, DEFAULT_FAR, f"{label}: ") for subset, label in SUBSET_LABELS.items()
        ],
        "Verdict": [
            panels.BarPlot(title="Errors, after over before", metrics=list(RATIOS)),
            panels.BarPlot(title="Change in GAR", metrics=change_keys),
            panels.BarPlot(title="Did it lose the old people?", metrics=list(MATCHED_CONTRAST_ROLES)),
            panels.WeavePanelSummaryTable(table_name="contrasts"),
        ],
        "Verification": [
            *(create_gar_plot("all", far) for far in DEFAULT_FARS),
            roc_chart,
            panels.WeavePanelSummaryTable(table_name="results"),
        ],
        "Training": [create_line_plot("Loss", "loss"), create_line_plot("Learning rate", "lr")],
    }
    sections = [
        workspaces.Section(name=name, panels=section_panels, is_open=True)
        for name, section_panels in panels_by_section.items()
    ]
    settings = workspaces.WorkspaceSettings(x_axis=STEP_KEY)
    return workspaces.Workspace(entity=entity, project=project, name="fgf", sections=sections, settings=settings)
