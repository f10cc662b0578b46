"""The environment variables that make common libraries work under each protection."""

import socket
from collections.abc import Mapping
from pathlib import Path

# Left on, these would retry for minutes, or ask for a login.
_NO_SERVICES = {
    "HF_HUB_DISABLE_XET": "1",
    "HF_HUB_ENABLE_HF_TRANSFER": "0",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "DISABLE_SAFETENSORS_CONVERSION": "1",
    "DO_NOT_TRACK": "1",
    "WANDB_MODE": "disabled",
    "SWANLAB_MODE": "disabled",
    "NEPTUNE_MODE": "debug",
    "COMET_START_ONLINE": "0",
    "CLEARML_OFFLINE_MODE": "1",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
}
_CACHES = (
    "HF_DATASETS_CACHE",
    "HF_MODULES_CACHE",
    "HF_ASSETS_CACHE",
    "HF_XET_CACHE",
    "MPLCONFIGDIR",
    "CUDA_CACHE_PATH",
    "WANDB_DIR",
)


def without_network(inherited: Mapping[str, str], relay_port: int) -> dict[str, str]:
    relay = f"http://127.0.0.1:{relay_port}"
    direct = f"localhost,127.0.0.1,::1,0.0.0.0,{socket.gethostname()}"
    proxies = {"http_proxy": relay, "https_proxy": relay, "all_proxy": relay, "no_proxy": direct}
    variables = {**inherited, **_NO_SERVICES, **proxies, "HF_ENDPOINT": relay}
    variables.update({name.upper(): value for name, value in proxies.items()})
    if variables.get("MLFLOW_TRACKING_URI", "").startswith(("http", "databricks")):
        del variables["MLFLOW_TRACKING_URI"]  # it then logs to files
    return variables


def without_writes(private: Path) -> dict[str, str]:
    return {"TMPDIR": str(private), **{name: str(private / name.lower()) for name in _CACHES}}
