"""The record of failed checks that `--last-failed` reruns."""

from contextlib import suppress
from pathlib import Path

import pydantic

from vyre_conform.campaign import Campaign
from vyre_conform.check_ids import Pattern, is_within
from vyre_spec import Type, VyreError
from vyre_spec.certificate import Count, SampleCount, Strength
from vyre_spec.documents import read_file
from vyre_support.output_files import write_file

_FILE_NAME = ".last-failed"
"""Hidden, so that `replay` finds only cases among the directory's files."""


class LastFailed(pydantic.BaseModel):
    """The ids of failed checks, and the settings that generate the same checks again."""

    strength: Strength
    seed: Count
    programs: Count
    samples: SampleCount
    types: tuple[Type, ...]
    check_ids: tuple[str, ...] = pydantic.Field(min_length=1)


def load_last_failed(output_directory: Path) -> LastFailed:
    path = output_directory / _FILE_NAME
    fix = "run without --last-failed, or pass the --failures directory of the run that failed"
    if not path.is_file():
        raise VyreError(f"no failed check is recorded in {str(output_directory)!r}", fix)
    try:
        return LastFailed.model_validate_json(read_file(path))
    except pydantic.ValidationError:
        raise VyreError(f"the record of failed checks {str(path)!r} is corrupt", fix) from None


def update_last_failed(campaign: Campaign) -> None:
    """Record the failures of `campaign`, and keep the earlier ones that it did not run again.

    A pass with other settings had other inputs, so it does not clear a failure. A failure with
    other settings replaces the record.
    """
    settings = campaign.rerun_settings
    fields = {
        name: getattr(settings, name) for name in LastFailed.model_fields if name != "check_ids"
    }
    earlier_ids: tuple[str, ...] = ()
    with suppress(VyreError):
        earlier = load_last_failed(campaign.output_directory)
        if earlier.model_dump(exclude={"check_ids"}) == fields:
            earlier_ids = earlier.check_ids
    check_ids = [failure.id for shard in campaign.shards for failure in shard.failures]
    check_ids += [check_id for check_id in earlier_ids if not _was_run(campaign, check_id)]
    path = campaign.output_directory / _FILE_NAME
    if check_ids:
        record = LastFailed(**fields, check_ids=tuple(dict.fromkeys(check_ids)))
        write_file(path, record.model_dump_json(indent=1).encode())
    elif earlier_ids:
        path.unlink()


def _was_run(campaign: Campaign, check_id: str) -> bool:
    """Return whether `campaign` ran `check_id`, or would have if its job still generated it."""
    is_selected = campaign.finished and Pattern(check_id) in campaign.patterns
    return any(
        is_selected
        or shard.is_complete
        or any(is_within(check_id, record.id) for record in shard.records)
        for shard in campaign.shards
        if is_within(check_id, shard.job_id)
    )
