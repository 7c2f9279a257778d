"""Weights from the Hugging Face hub, named as `hf:OWNER/MODEL`."""

import json
import logging
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from singa.datasets.spec import Normalization
from singa.engine.errors import RunError, UserError, import_extra

logger = logging.getLogger(__name__)

PREFIX = "hf:"
_SUFFIX = ".safetensors"
WEIGHTS = f"model{_SUFFIX}"
_INDEX = f"{WEIGHTS}.index.json"
PROCESSOR = "preprocessor_config.json"
_KEY = ("net", "weights")


@dataclass(frozen=True)
class Pretrained:
    shards: tuple[Path, ...]
    """The files that hold the weights between them."""
    normalization: Normalization | None
    """What the net was trained with, if its publisher says."""


class _Index(BaseModel):
    weight_map: dict[str, Annotated[str, Field(pattern=r"^[\w.-]+\.safetensors$")]] = Field(min_length=1)


def fetch_pretrained(location: str) -> Pretrained:
    """Takes the files from the hub client's cache, and downloads them if they are not there."""
    repository = _repository(location)
    shards = shards_of(location)
    settings = _download(repository, "config.json")
    normalization = _normalization(settings) if settings else None
    if normalization is None and (settings := _download(repository, PROCESSOR)):
        normalization = _normalization(settings)
    return Pretrained(shards, normalization)


def _repository(location: str) -> str:
    if not re.fullmatch(r"[\w.-]+/[\w.-]+", repository := location.removeprefix(PREFIX)):
        raise UserError(f"'{location}' is not of the form hf:OWNER/MODEL.", _KEY)
    return repository


def file_of(location: str, name: str, is_optional: bool = False) -> Path | None:
    """Of a hub model or of a folder in its layout. `None` if it has no such file."""
    if not location.startswith(PREFIX):
        return path if (path := Path(location, name)).is_file() else None
    try:
        return _download(_repository(location), name)
    except RunError as error:
        # A mirror refuses what it lacks. Without a network, a model that was fetched earlier is taken as it is.
        if is_optional and (_is_refusal(error.__cause__) or _is_fetched(_repository(location))):
            return None
        raise


def _is_refusal(error: BaseException | None) -> bool:
    status = getattr(getattr(error, "response", None), "status_code", None)
    return error is not None and (status in (403, 404) or _is_refusal(error.__cause__))


def _is_fetched(repository: str) -> bool:
    return any(isinstance(_cached(repository, name), str) for name in (WEIGHTS, _INDEX))


def normalization_in(folder: Path) -> Normalization | None:
    """Of a model that was downloaded by hand."""
    return _normalization(folder / "config.json") or _normalization(folder / PROCESSOR)


def shards_of(location: str) -> tuple[Path, ...]:
    has_index = location.startswith(PREFIX) and isinstance(_cached(_repository(location), _INDEX), str)
    if not has_index and (whole := file_of(location, WEIGHTS)):
        return (whole,)
    if (index := file_of(location, _INDEX)) is None:
        problem = f"{location} has no {WEIGHTS}, whole or in shards."
        raise UserError(f"{problem} Other formats can run code, and are not read.", _KEY)
    try:
        names = sorted(set(_Index.model_validate_json(index.read_bytes()).weight_map.values()))
    except ValidationError as error:
        raise UserError(
            f"The {_INDEX} of {location.removeprefix(PREFIX)} is no list of safetensors files.", _KEY
        ) from error
    shards = []
    for name in names:
        if (shard := file_of(location, name)) is None:
            raise UserError(f"{location} lacks {name}, which its {_INDEX} names.", _KEY)
        shards.append(shard)
    return tuple(shards)


def _cached(repository: str, name: str) -> object:
    """The file's path as text, `None` if nothing is known, or a mark that the model has no such file."""
    hub = import_extra("huggingface_hub", "hub", "Fetching pretrained weights")
    with suppress(ValueError):  # The download explains a name that the hub does not allow.
        return hub.try_to_load_from_cache(repository, name)
    return None


def _download(repository: str, name: str) -> Path | None:
    """`None` if the model exists but has no such file."""
    hub, errors, constants = (
        import_extra(f"huggingface_hub{part}", "hub", "Fetching pretrained weights")
        for part in ("", ".utils", ".constants")
    )
    try:
        cached = _cached(repository, name)
        if isinstance(cached, str):
            return Path(cached)
        if cached is not None and _SUFFIX not in name:  # It is known to be absent. Weights may have been added since.
            return None
        # The download would retry for half a minute where there is no network. A refusal is left for it to judge.
        with suppress(errors.HfHubHTTPError):
            hub.get_hf_file_metadata(hub.hf_hub_url(repository, name), timeout=constants.HF_HUB_ETAG_TIMEOUT)
            if name.endswith(_SUFFIX):
                logger.info("Downloading %s of %s. It is kept for later runs.", name, repository)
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
        return Normalization(**{key: published.get(key) or published[f"image_{key}"] for key in ("mean", "std")})
    except (OSError, ValueError, KeyError, TypeError, AttributeError, ValidationError):
        return None
