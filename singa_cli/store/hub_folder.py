"""Writing a tuned pretrained model as a folder that `transformers` loads."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from singa.datasets.preprocessing import Preprocessing
from singa.datasets.vocabularies import Subwords
from singa.engine.arrays import Weights
from singa.engine.errors import UserError
from singa.engine.files import replacing
from singa.engine.formats.tensors import to_safetensors
from singa.engine.nn.adapters import Lora
from singa.models.pretrained import family_of
from singa_cli.store import hub
from singa_cli.store.outputs import prepare_output
from singa_cli.store.published import ending_of

_PROBLEMS = {
    "classification": "single_label_classification",
    "multi_label": "multi_label_classification",
    "regression": "regression",
}


def write_hub_folder(folder: Path, data: Preprocessing, weights: Weights, lora: Lora | None) -> list[Path]:
    """Adapters are merged, and a regression's scaling goes into its head."""
    if data.published is None or data.tokens is None or data.published.pooling:
        raise UserError("Only a net that was trained from a pretrained net.model has a hub form. Export to ONNX.")
    if len(data.inputs) > 1 or len(data.targets) > 1:
        raise UserError("A hub model reads one text and has one target, and this net has more. Export to ONNX.")
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir())):
        raise UserError(f"{folder} exists already. Name a new or empty folder.")
    family, ending, target = family_of(data.published.config, str(folder)), ending_of(data), data.targets[0]
    tensors = {name: lora.merged(weights, name) if lora else weights[name] for name in weights}
    config: dict[str, Any] = data.published.config | {"architectures": [family.classes[ending]], "dtype": "float32"}
    for stale in ("torch_dtype", "_name_or_path", "id2label", "label2id", "problem_type", "_num_labels"):
        config.pop(stale, None)
    if ending == "head":
        labels = dict(enumerate(target.outputs))
        config |= {"id2label": labels, "label2id": {name: place for place, name in labels.items()}}
        config["problem_type"] = _PROBLEMS[target.task]
    if not target.has_classes:
        shift = target.scores(np.zeros(len(target.outputs)))
        if "head.bias" not in tensors and shift.any():
            raise UserError("This family's head has no bias for the target's mean. Train with `normalize: none`.")
        tensors["head.weight"] = tensors["head.weight"] * target.units[:, None]
        if "head.bias" in tensors:
            tensors["head.bias"] = tensors["head.bias"] * target.units + shift
    exported = {name: np.asarray(array, np.float32) for name, array in family.exported(tensors, ending).items()}
    contents = {hub.WEIGHTS: to_safetensors(exported, {"format": "pt"})}
    if isinstance(vocabulary := data.tokens.vocabulary, Subwords):
        settings = {key: value for key, value in vocabulary.settings.items() if not key.endswith(("_path", "_file"))}
        if ending == "head" and config.get("pad_token_id") is None and vocabulary.stops:
            config["pad_token_id"], settings["pad_token"] = vocabulary.stops[0], vocabulary.separator
        contents |= {"tokenizer.json": vocabulary.definition.encode(), "tokenizer_config.json": _json(settings)}
    contents["config.json"] = _json(config)  # Last, so that a folder which has it is whole.
    for name, content in contents.items():
        prepare_output(folder / name, {})
        with replacing(folder / name) as file:
            file.write(content)
    return [folder / name for name in contents]


def _json(document: object) -> bytes:
    return json.dumps(document, indent=2).encode()
