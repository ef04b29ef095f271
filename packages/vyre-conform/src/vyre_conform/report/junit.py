"""JUnit XML, with a test case for each check."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from vyre_conform.campaign.shard import Shard
from vyre_conform.report.levels import get_levels
from vyre_conform.report.summary import format_backend
from vyre_spec.certificate import Certificate


def render_junit(certificate: Certificate, shards: Sequence[Shard]) -> str:
    root = Element(
        "testsuites",
        _get_total_attributes(shards),
        name=f"vyre-conform: {format_backend(certificate.backend)}",
    )
    for name, group in groupby(shards, lambda shard: shard.suite):
        suite_shards = list(group)
        suite = SubElement(root, "testsuite", _get_total_attributes(suite_shards), name=name)
        properties = SubElement(suite, "properties")
        for scope, level in get_levels(certificate).items():
            SubElement(properties, "property", name=f"level.{scope}", value=level)
        for shard in suite_shards:
            _append_test_cases(suite, shard)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "unicode")}\n'


def _append_test_cases(suite: Element, shard: Shard) -> None:
    """Append a test case for each check of `shard` to the XML element `suite`.

    Checks that neither passed nor failed are marked as skipped.
    """
    failure_texts = {failure.id: failure.text for failure in shard.failures}
    for record in shard.records:
        case = SubElement(
            suite, "testcase", classname=shard.suite, name=record.id, time=f"{record.seconds:.3f}"
        )
        if record.result == "failed":
            SubElement(case, "failure", message=record.reason).text = failure_texts[record.id]
        elif record.result != "passed":
            SubElement(case, "skipped", message=f"{record.result}: {record.reason}")


def _get_total_attributes(shards: Sequence[Shard]) -> dict[str, str]:
    counts = Counter(record.result for shard in shards for record in shard.records)
    return {
        "tests": str(counts.total()),
        "failures": str(counts["failed"]),
        "errors": "0",
        "skipped": str(counts.total() - counts["passed"] - counts["failed"]),
        "time": f"{sum(shard.backend_seconds + shard.own_seconds for shard in shards):.3f}",
    }
