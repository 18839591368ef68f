import json

from fgf.report.dashboard import create_dashboard
from testbed.programs import read_wandb_runs


def list_panel_keys(panel):
    """Return the W&B keys that a line plot, a bar plot, a summary table or a custom chart shows."""
    metric_keys = [*getattr(panel, "y", []), *getattr(panel, "metrics", [])]
    return metric_keys or [getattr(panel, "table_name", None) or panel.query["summaryTable"]["tableKey"]]


def test_every_dashboard_panel_shows_a_logged_key(study):
    logged_keys = set()
    for run in read_wandb_runs(study):
        for row in (*run["history"], run["summary"]):
            logged_keys.update(key.split(".")[0] for key in row)
    dashboard = create_dashboard("me", "fgf")
    for section in dashboard.sections:
        for panel in section.panels:
            assert set(list_panel_keys(panel)) <= logged_keys
    assert json.loads(dashboard._to_model().spec.model_dump_json())
