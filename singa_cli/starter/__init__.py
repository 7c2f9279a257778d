"""Looks at a source, and drafts a job that suits it."""

from singa.datasets.builtin import SETS
from singa.datasets.examples import Request
from singa.datasets.learning import require_task
from singa.datasets.sources import Kind, kind_of, refuse_idle_keys
from singa.datasets.spec import DataSpec
from singa_cli.starter.arrays import draft_for_arrays, draft_for_builtin
from singa_cli.starter.draft import Draft
from singa_cli.starter.photos import draft_for_photos
from singa_cli.starter.tables import draft_for_table

__all__ = ["Draft", "draft_for"]


def draft_for(spec: DataSpec) -> Draft:
    """`spec` holds the source, and what else the user has said about it."""
    kind = kind_of(spec.source, Request(spec))
    refuse_idle_keys(spec, kind)
    draft = _draft(spec, kind)
    require_task(spec, draft.task)
    return draft


def _draft(spec: DataSpec, kind: Kind) -> Draft:
    if kind is Kind.BUILTIN:
        return draft_for_builtin(SETS[spec.source])
    if kind in (Kind.PHOTO_FOLDER, Kind.PHOTO_LIST):
        return draft_for_photos(spec)
    return draft_for_table(spec) if kind is Kind.TABLE else draft_for_arrays(spec, kind)
