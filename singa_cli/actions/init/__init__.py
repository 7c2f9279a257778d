"""Looks at a source, and drafts a job that suits it."""

from singa.datasets.sources.base import Request
from singa.datasets.sources.choice import job_source
from singa.datasets.spec import DataSpec
from singa.engine.text import counted, every
from singa_cli.actions.init.draft import Draft
from singa_cli.actions.init.nets import use_convolutions, use_dense_layers
from singa_cli.actions.init.photos import use_photos

__all__ = ["Draft", "draft_for"]


def draft_for(spec: DataSpec) -> Draft:
    """`spec` holds the source, and what else the user has said about it."""
    source = job_source(Request(spec))
    guess = source.guess_target(spec) if spec.target is None else None
    spec = spec.model_copy(update={"target": guess[0]}) if guess else spec
    survey = source.survey(spec)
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
    draft.keep_settings(spec)
    if survey.columns:
        names = every(survey.columns)
        draft.notes.append(f"It learns from {counted(len(survey.columns), 'column')}: {names}.")
        if spec.task == "auto" and len(survey.targets) == 1:
            draft.set("task", survey.targets[0].task)
        if not spec.ignore:
            draft.set("ignore", [], "name any column that will not be known when predicting")
    if survey.validation_samples:
        draft.notes.append(f"The source's own {survey.validation_samples:,} validation {survey.noun}s are used.")
    if survey.photo_sizes is not None:
        use_photos(draft, survey.photo_sizes)
    elif survey.shape is not None and len(survey.shape) == 3:
        use_convolutions(draft, survey.shape)
    else:
        use_dense_layers(draft)
    return draft
