"""Writing a tuned pretrained model as a folder that `transformers` or `timm` loads."""

import json
from pathlib import Path

import numpy as np

from singa.datasets.inputs import Picture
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
from singa_cli.store.processors import exported_processor
from singa_cli.store.published import ending_of

_PROBLEMS = {
    "classification": "single_label_classification",
    "multi_label": "multi_label_classification",
    "regression": "regression",
}


def write_hub_folder(folder: Path, data: Preprocessing, weights: Weights, lora: Lora | None) -> list[Path]:
    """Adapters are merged, and a regression's scaling goes into its head."""
    if data.published is None or data.published.graph or data.published.pooling:
        raise UserError("Only a net that was trained from a hub model has a hub form. Export to ONNX.")
    if data.targets[0].truth:
        raise UserError("A net for masks has no hub form. Export to ONNX.")
    if len(data.inputs) > 1 or len(data.targets) > 1:
        raise UserError("A hub model reads one input and has one target, and this net has more. Export to ONNX.")
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir())):
        raise UserError(f"{folder} exists already. Name a new or empty folder.")
    family, ending, target = family_of(data.published.config, str(folder)), ending_of(data), data.targets[0]
    tensors = {name: lora.merged(weights, name) if lora else weights[name] for name in weights if not Lora.owns(name)}
    config = family.exported_config(data.published.config, ending, target.outputs)
    if ending == "head":
        config["problem_type"] = _PROBLEMS[target.task]
    if not target.has_classes:
        head, shift = family.layers(ending)[-1].name, target.scores(np.zeros(len(target.outputs)))
        if f"{head}.bias" not in tensors and shift.any():
            raise UserError("This family's head has no bias for the target's mean. Train with `normalize: none`.")
        tensors[f"{head}.weight"] = tensors[f"{head}.weight"] * target.units[:, None]
        if f"{head}.bias" in tensors:
            tensors[f"{head}.bias"] = tensors[f"{head}.bias"] * target.units + shift
    exported = {name: np.asarray(array, np.float32) for name, array in family.exported(tensors, ending).items()}
    contents = {hub.WEIGHTS: to_safetensors(exported, {"format": "pt"})}
    if isinstance(picture := data.inputs[0], Picture) and (processor := exported_processor(picture, config)):
        contents[hub.PROCESSOR] = _json(processor)
    if data.tokens and isinstance(vocabulary := data.tokens.vocabulary, Subwords):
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
