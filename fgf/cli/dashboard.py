"""The command `fgf-dashboard`."""

import argparse
import sys
from importlib.util import find_spec


def main(arguments: list[str] | None = None) -> None:
    """Save the dashboard in a W&B project, and print its URL. `arguments` default to the process's."""
    parser = argparse.ArgumentParser(description="Create fgf's dashboard in a W&B project.")
    parser.add_argument("entity", help="your W&B user or team")
    parser.add_argument("project", nargs="?", default="fgf")
    options = parser.parse_args(arguments)
    if not find_spec("wandb_workspaces"):
        sys.exit("Error: the dashboard needs one more package. Run pip install wandb-workspaces.")

    from fgf.utils.tracking import LoggerSettings, select_wandb_mode

    if select_wandb_mode(LoggerSettings()) != "online":
        sys.exit("Error: the dashboard needs W&B online. Run `wandb login`, and check the connection.")

    import wandb

    from fgf.report.dashboard import create_dashboard

    try:
        print(create_dashboard(options.entity, options.project).save().url)
    except wandb.Error as error:
        sys.exit(f"Error: W&B refused the dashboard: {error}")
