"""Weights from the Hugging Face hub, named as `hf:OWNER/MODEL`."""

import json
import logging
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from singa.datasets.spec import Normalization
from singa.engine.errors import RunError, UserError, import_extra

logger = logging.getLogger(__name__)

PREFIX = "hf:"
_WEIGHTS = "model.safetensors"
_KEY = ("net", "weights")


@dataclass(frozen=True)
class Pretrained:
    weights: Path
    normalization: Normalization | None
    """What the net was trained with, if its publisher says."""


def fetch_pretrained(location: str) -> Pretrained:
    """Takes the files from the hub client's cache, and downloads them if they are not there."""
    repository = location.removeprefix(PREFIX)
    if not re.fullmatch(r"[\w.-]+/[\w.-]+", repository):
        raise UserError(f"'{location}' is not of the form hf:OWNER/MODEL.", _KEY)
    weights = _download(repository, _WEIGHTS)
    if weights is None:
        raise UserError(f"{location} has no {_WEIGHTS}. Other formats can run code, and are not read.", _KEY)
    settings = _download(repository, "config.json")
    return Pretrained(weights, _normalization(settings) if settings else None)


def _download(repository: str, name: str) -> Path | None:
    """`None` if the model exists but has no such file."""
    hub, errors, constants = (
        import_extra(f"huggingface_hub{part}", "hub", "Fetching pretrained weights")
        for part in ("", ".utils", ".constants")
    )
    try:
        cached = hub.try_to_load_from_cache(repository, name)
        if isinstance(cached, str):
            return Path(cached)
        if cached is not None and name != _WEIGHTS:  # It is known to be absent. Weights may have been added since.
            return None
        # The download would retry for half a minute where there is no network. A refusal is left for it to judge.
        with suppress(errors.HfHubHTTPError):
            hub.get_hf_file_metadata(hub.hf_hub_url(repository, name), timeout=constants.HF_HUB_ETAG_TIMEOUT)
            if name == _WEIGHTS:
                logger.info("Downloading the weights of %s. They are kept for later runs.", repository)
        return Path(hub.hf_hub_download(repository, name))
    except errors.GatedRepoError as error:
        advice = "Accept its terms on its page, and log in with `hf auth login`."
        raise UserError(f"The model {repository} is gated. {advice}", _KEY) from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise UserError(f"The hub has no model {repository} that you may read. Check its name.", _KEY) from error
    except Exception as error:  # The client passes on its HTTP library's errors, which differ between versions.
        is_vague = isinstance(error, errors.LocalEntryNotFoundError)
        if isinstance(error, errors.EntryNotFoundError) and not is_vague:
            return None
        cause = (error.__cause__ or error) if is_vague else error
        reason = str(cause).strip().partition("\n")[0] or type(cause).__name__
        raise RunError(
            f"Could not fetch {name} of {repository}: {reason}\n"
            "Check the network, or download the file yourself and give its path as net.weights."
        ) from error


def _normalization(settings: Path) -> Normalization | None:
    try:
        document = json.loads(settings.read_bytes())
        published = document.get("pretrained_cfg", document)
        return Normalization(mean=published["mean"], std=published["std"])
    except (ValueError, KeyError, TypeError, AttributeError, ValidationError):
        return None
