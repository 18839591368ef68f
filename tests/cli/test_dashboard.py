"""fgf-dashboard, against a mock W&B server."""

import json

from fgf.cli import dashboard


def test_dashboard_is_saved_and_its_url_is_printed(wandb_server, capsys):
    dashboard.main(["me", "faces"])
    view = next(json.loads(body)["variables"] for body in wandb_server.requests if "upsertView" in body)
    assert view["entityName"] == "me"
    assert view["projectName"] == "faces"
    assert "gar/all/p3_far1e-2" in view["spec"]
    assert "/me/faces?nw=" in capsys.readouterr().out
