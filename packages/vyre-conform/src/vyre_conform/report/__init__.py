"""Campaign reports: a JSON certificate, JUnit XML or an HTML page."""

from pathlib import Path

from vyre_conform.campaign import Campaign
from vyre_conform.report.junit import render_junit
from vyre_conform.report.page import render_html
from vyre_spec.certificate import Certificate
from vyre_support.output_files import write_file

_RENDERERS = {".xml": render_junit, ".html": render_html, ".htm": render_html}


def is_certificate(path: Path) -> bool:
    return path.suffix.lower() not in _RENDERERS


def write_report(path: Path, certificate: Certificate, campaign: Campaign) -> None:
    """Write the report of `campaign` and its `certificate` to `path`.

    The suffix of `path` selects the format.
    """
    if is_certificate(path):
        text = certificate.model_dump_json(indent=1, exclude_none=True) + "\n"
    else:
        text = _RENDERERS[path.suffix.lower()](certificate, campaign.shards)
    write_file(path, text.encode())
