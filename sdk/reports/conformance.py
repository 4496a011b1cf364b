"""A conformance run as text, and as files to keep."""

from __future__ import annotations

from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from runtime.output_folder import OutputFolder
from runtime.strict_json import to_json
from sdk.conformance import Conformance
from sdk.reports.render import Heading, Section, Table, plot, render_page, text_table


def _checks(result: Conformance) -> Table:
    return [("check", "result", ""), *((name, "pass" if ok else "FAIL", detail) for name, ok, detail in result.checks)]


def _timings(figures: dict[str, Any]) -> Table:
    own = [(name, figures[f"{name}_ms"]) for name in ("p50", "p99", "max")]
    stages = [(f"p50 of stage: {name}", value) for name, value in figures["stages_ms"].items()]
    return [("time per frame", "ms"), *own, *stages]


def _setting(figures: dict[str, Any]) -> str:
    return "{cameras} x {size} at {fps:g} fps, {backend} {precision} on {device}".format(**figures)


def _heading(result: Conformance) -> Heading:
    figures = result.figures
    if result.passed:
        verdict = [
            f"PASSED. This box gives the right answers on time: 99 frames in 100 take {figures['p99_ms']:.1f} ms or "
            f"less, and {figures['budget_ms']:g} ms are allowed."
        ]
    else:
        failed = [check for check in result.checks if not check.passed]
        verdict = [f"FAILED. Do not put this box into service: it fails {len(failed)} of {len(result.checks)} checks."]
        verdict += [f"{check.name.capitalize()}: {check.detail}." for check in failed]
    return Heading("Conformance", verdict, figures["identity"])


def conformance_lines(result: Conformance) -> list[str]:
    timings = [_setting(result.figures), *text_table(_timings(result.figures)), ""] if result.latencies_ms.size else []
    return [*_heading(result).lines, *timings, *text_table(_checks(result))]


def write_conformance(result: Conformance, folder: Path) -> None:
    """conformance.json, conformance.xml (JUnit) and conformance.html."""
    files = {"conformance.json": to_json(result.to_dict()).encode()}
    failures = sum(not check.passed for check in result.checks)
    suite = ElementTree.Element("testsuite", name="conformance", tests=str(len(result.checks)), failures=str(failures))
    for name, passed, detail in result.checks:
        case = ElementTree.SubElement(suite, "testcase", classname="conformance", name=name)
        ElementTree.SubElement(case, "system-out" if passed else "failure").text = detail
    files["conformance.xml"] = ElementTree.tostring(suite, "utf-8", xml_declaration=True)

    sections = [Section("Checks", table=_checks(result))]
    if result.latencies_ms.size:
        histogram = plot(lambda axes: axes.hist(result.latencies_ms, 60, log=True), xlabel="ms", ylabel="frames")
        text = f"{_setting(result.figures)}."
        sections += [Section("Latency", text, _timings(result.figures)), Section("Histogram", picture=histogram)]
    files["conformance.html"] = render_page(_heading(result), sections)
    OutputFolder(folder).write_all(files)
