"""Looks at a source, and drafts a job that suits it."""

import math

from singa.datasets.sources.base import Request, Source
from singa.datasets.sources.choice import job_source
from singa.datasets.spec import UNLABELLED_TASKS, DataSpec
from singa.datasets.targets import NextTokens
from singa.engine.errors import UserError
from singa.engine.text import counted, every
from singa_cli.actions.init.draft import Draft
from singa_cli.actions.init.nets import use_convolutions
from singa_cli.actions.init.photos import use_chosen_model, use_photos
from singa_cli.actions.init.pictures import use_unet, use_unlabelled
from singa_cli.actions.init.tables import use_table_net
from singa_cli.actions.init.text import use_language_model, use_text_encoder

__all__ = ["Draft", "draft_for"]

_DRAWN_SIDES = {"reconstruction": 64, "generation": 32}


def draft_for(spec: DataSpec, model: str | None = None) -> Draft:
    """`spec` holds the source, and what else the user has said about it."""
    source = job_source(Request(spec))
    if spec.task == "language_model" or source.is_corpus(Request(spec)):
        return _for_corpus(source, spec, model)
    is_unlabelled = spec.task in UNLABELLED_TASKS
    if is_unlabelled:  # A column that is named as a target is no input.
        spec = spec.model_copy(update={"target": None, "ignore": [*spec.ignore, *spec.target_names]})
    guess = source.guess_target(spec) if spec.target is None and not is_unlabelled else None
    spec = spec.model_copy(update={"target": guess[0]}) if guess else spec
    if is_unlabelled and "image_size" in source.keys:
        spec = spec.model_copy(update={"image_size": _DRAWN_SIDES[spec.task]})
    survey = source.survey_without_labels(spec) if is_unlabelled else source.survey(spec)
    draft = Draft.of(survey)
    for target in survey.targets:
        target.require_job_task(spec)
    draft.notes += [guess[1]] if guess else []
    if survey.give_aways:
        draft.notes.append(
            f"Left out {every(survey.give_aways)}: alone, such a column gives the answer away. "
            "If it will be known when predicting, take it out of `ignore`."
        )
        spec = spec.model_copy(update={"ignore": [*spec.ignore, *survey.give_aways]})
    draft.keep_settings(spec.model_copy(update={key: found for key, found in survey.settings.items() if found}))
    if survey.texts:
        if survey.texts.columns:
            draft.set("inputs", dict.fromkeys(survey.texts.columns, "text") | dict(survey.roles))
            draft.notes.append(f"It learns from {every([*survey.texts.columns, *survey.columns])}.")
        if spec.task == "auto" and len(survey.targets) == 1:
            draft.set("task", survey.targets[0].task)
        use_text_encoder(draft, survey.texts, model)
        return draft
    has_pictures = survey.photo_sizes is not None or len(survey.shape or ()) == 3
    if model and not has_pictures:
        raise UserError(f"--model is for text and pictures, and {spec.source} holds none. Set net.model instead.")
    if survey.columns:
        names = every(survey.columns)
        draft.notes.append(f"It learns from {counted(len(survey.columns), 'column')}: {names}.")
        if spec.task == "auto" and len(survey.targets) == 1:
            draft.set("task", survey.targets[0].task)
        if not spec.ignore:
            draft.set("ignore", [], "name any column that will not be known when predicting")
    if survey.validation_samples:
        draft.notes.append(f"The source's own {survey.validation_samples:,} validation {survey.noun}s are used.")
    if is_unlabelled:
        use_unlabelled(draft, survey)
    elif survey.photo_sizes is not None and not survey.targets[0].has_values:
        use_unet(draft, survey.photo_sizes, model)
    elif survey.photo_sizes is not None:
        use_photos(draft, survey.photo_sizes, model)
    elif model:
        use_chosen_model(draft, model)
    elif survey.shape is not None and len(survey.shape) == 3:
        use_convolutions(draft, survey.shape)
    else:
        use_table_net(draft, math.prod(survey.shape or [len(survey.columns)]))
    return draft


def _for_corpus(source: Source, spec: DataSpec, model: str | None) -> Draft:
    size = sum(map(len, source.documents(Request(spec))()))
    draft = Draft(size, [NextTokens(outputs=("next token",))])
    draft.notes.append(f"{counted(size, 'character')} of text without labels, for a language model.")
    draft.keep_settings(spec.model_copy(update={"task": "auto"}))
    use_language_model(draft, model)
    return draft
