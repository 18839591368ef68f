"""Weights & Biases runs that never prompt, never wait long, and record only what fgf gives them."""

import os
import shlex
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, model_validator

from fgf.errors import summarize_error
from fgf.utils.config import Config, is_component, resolve_target
from fgf.utils.console import log_message
from fgf.utils.filesystem import write_text
from fgf.utils.settings import Settings

CONNECT_TIMEOUT_SECONDS = 3
START_TIMEOUT_SECONDS = 15
FINISH_TIMEOUT_SECONDS = 30
OCCLUSION_SAMPLES_FILE = "occlusions.jpg"
METRICS_FILE = "metrics.csv"
CURVES_FILE = "curves.json"  # Maps each benchmark's digest to the prefix of its keys in the metrics.
STEP_KEY = "step"  # fgf's own axis. It continues from pretrain into finetune, and through a resumed run.


class LoggerSettings(Settings):
    """The `logger` config group: W&B's options, and any Lightning loggers as NAME: {_target_: ...}."""

    wandb: bool = False
    project: str | None = None  # None uses W&B's own setting, or else "fgf".
    entity: str | None = None
    mode: Literal["auto", "online", "offline", "disabled"] = "auto"
    faces: bool = False  # Whether faces and subjects' names may be sent.
    components: dict[str, Config] = Field(default_factory=dict, exclude=True)  # Their arguments may hold API keys.

    @model_validator(mode="before")
    @classmethod
    def _collect_components(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        components = {name: value for name, value in values.items() if is_component(value)}
        for name, component in components.items():
            resolve_target(component, f"logger.{name}")
        options = {name: value for name, value in values.items() if name not in components}
        return options | {"components": components}


def format_gar_key(subset: str, protocol: int, far: float) -> str:
    """Return the key under which a GAR is logged.

    >>> format_gar_key("all", 3, 0.001)
    'gar/all/p3_far1e-3'
    """
    far_text = f"{far:.6e}".replace("e-0", "e-").replace(".000000", "")
    return f"gar/{subset}/p{protocol}_far{far_text}"


def get_benchmark_prefixes(names: list[str]) -> dict[str, str]:
    """Map each benchmark to the prefix of its keys. The first has none, so that one dashboard serves every study."""
    return {name: f"{name}/" if index else "" for index, name in enumerate(names)}


def select_wandb_mode(settings: LoggerSettings) -> str:
    """Return the most private mode that `settings`, the environment or W&B's own settings request.

    The result is "online", "offline", "disabled", or "unreachable" if the server does not answer.
    """
    stored_settings = _read_stored_settings()
    modes = (settings.mode, os.environ.get("WANDB_MODE"), stored_settings.get("mode"))
    requested_modes = {str(mode).lower() for mode in modes}
    disabled_flags = (os.environ.get("WANDB_DISABLED", "").lower(), stored_settings.get("disabled"))
    if "disabled" in requested_modes or "true" in disabled_flags:
        return "disabled"
    if requested_modes & {"offline", "dryrun"}:
        return "offline"
    import requests
    import wandb
    from wandb.sdk.lib.wbauth import read_netrc_auth

    client = wandb.setup().settings
    if not (client.api_key or client.identity_token_file or read_netrc_auth(host=client.base_url)):
        if "online" in requested_modes:
            log_message("You are not logged in to W&B, so this run is offline. Run `wandb login`.")
        return "offline"
    try:
        requests.head(client.base_url, timeout=CONNECT_TIMEOUT_SECONDS)
    except requests.RequestException:
        return "unreachable"
    return "online"


@contextmanager
def open_wandb_run(
    settings: LoggerSettings,
    workspace: Path,
    synthetic: bool,
    id_file: Path | None = None,
    joins_sweep: bool = True,
    **run_options: Any,
) -> Iterator[Any]:
    """Yield a run, or None when W&B is off. `run_options` are wandb.init's name, group, job_type and config.

    An online run keeps its id in `id_file`, and continues under it. An offline run always has its own id,
    because syncing it would replace the history of another run with that id. Under a W&B sweep, the first run
    that has `joins_sweep` is the one that the agent assigned, and every other run is outside the sweep.
    """
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    mode = select_wandb_mode(settings) if settings.wandb else "disabled"
    if mode == "disabled":
        yield None
        return
    import wandb

    workspace.mkdir(parents=True, exist_ok=True)
    client_settings = {
        "console": "off",  # The console and the command line can contain subjects' names.
        "x_disable_meta": True,
        "disable_git": True,
        "save_code": False,
        "init_timeout": START_TIMEOUT_SECONDS,
        "finish_timeout": FINISH_TIMEOUT_SECONDS,
        "finish_timeout_raises": True,
        "silent": True,
    }
    project = settings.project or os.environ.get("WANDB_PROJECT") or _read_stored_settings().get("project") or "fgf"

    user_tags = [tag.strip() for tag in os.environ.get("WANDB_TAGS", "").split(",") if tag.strip()]

    def start_run(is_online: bool) -> Any:
        return wandb.init(
            **run_options,
            id=_get_run_id(id_file if is_online else None),
            project=project,
            entity=settings.entity,
            dir=workspace,
            mode="online" if is_online else "offline",
            tags=[*user_tags, "synthetic"] if synthetic else user_tags,
            resume="allow" if is_online else None,
            reinit="create_new",
            settings=wandb.Settings(**client_settings),
        )

    with _assign_sweep_run(joins_sweep):
        try:
            run = start_run(is_online=mode == "online")
        except wandb.Error as error:
            log_message(f"W&B refused the run: {summarize_error(error)}")
            run = start_run(is_online=False)
            mode = "unreachable"
    sync_advice = f"To upload it later: wandb sync {shlex.quote(str(Path(run.dir).parent))}"
    if mode == "online":
        log_message(f"W&B: {run.url}")
    elif mode == "unreachable":
        log_message(f"W&B cannot be reached, so this run is offline. {sync_advice}")
    exit_code = 1
    try:
        yield run
        exit_code = 0
    finally:
        try:
            run.finish(exit_code=exit_code)
        except Exception:  # It timed out, or its service died. Neither is a failure of the job.
            log_message(f"W&B did not take the whole run. {sync_advice}")


@contextmanager
def _assign_sweep_run(joins_sweep: bool) -> Iterator[None]:
    """W&B gives every run of a sweep's process the agent's run id, so hide the sweep from all runs but one."""
    import wandb

    client = wandb.setup().settings
    sweep_id = client.sweep_id
    if not joins_sweep:
        client.sweep_id = None
    try:
        yield
    finally:
        client.sweep_id = None if joins_sweep else sweep_id


def _read_stored_settings() -> dict[str, str]:
    """Return what `wandb offline`, `wandb disabled` and `wandb init` wrote."""
    import wandb

    settings = wandb.Settings()
    settings.update_from_env_vars(dict(os.environ))
    return settings.read_system_settings().all()


def _get_run_id(id_file: Path | None) -> str:
    if id_file and id_file.exists():
        return id_file.read_text(encoding="utf-8")
    run_id = uuid.uuid4().hex[:12]
    if id_file:
        write_text(id_file, run_id)
    return run_id
