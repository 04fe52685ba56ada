"""The guides to warnings and to families keep in step with the package."""

import ast
import re
from pathlib import Path

import pytest

import pmglm
from pmglm.families.registry import FAMILIES
from pmglm.posterior.checks import suspects

DOCS, SOURCE = Path(__file__).parent.parent / "docs", Path(pmglm.__file__).parent


def page(name):
    return (DOCS / name).read_text(encoding="utf-8")


def texts(node):
    """The literal strings in some code. Those of an f-string are its pieces."""
    return [each.value for each in ast.walk(node) if isinstance(each, ast.Constant) and isinstance(each.value, str)]


def calls(nodes, name):
    return [node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func).split(".")[-1] == name]


@pytest.fixture(scope="module")
def nodes():
    return [node for path in SOURCE.rglob("*.py") for node in ast.walk(ast.parse(path.read_bytes()))]


@pytest.fixture(scope="module")
def quoted():
    headings = re.findall(r"^### (.*)", page("warnings.md"), flags=re.MULTILINE)
    return [phrase for heading in headings for phrase in re.findall(r'"(.*?)"', heading)]


def test_each_heading_quotes_the_source(nodes, quoted):
    source = "\n".join(node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    assert [phrase for phrase in quoted if phrase not in source] == []


def test_each_warning_and_problem_has_a_heading(nodes, quoted):
    """It sees the sentences that are written in a call of `warn`, or in a function of problems or remarks."""
    messages = [call.args[0] for call in calls(nodes, "warn")]
    for node in nodes:
        if isinstance(node, ast.FunctionDef) and node.name.endswith(("problems", "remarks")):
            inside = list(ast.walk(node))
            messages += [call.args[0] for call in calls(inside, "append")]
            messages += [item for each in inside if isinstance(each, ast.List | ast.Tuple) for item in each.elts]
    sentences = [text for message in messages if len((text := "".join(texts(message))).split()) > 5]
    assert len(sentences) > 15
    assert [text for text in sentences if not any(phrase in text for phrase in quoted)] == []


def test_each_verdict_of_a_statistic_or_a_term_has_a_heading(nodes, quoted):
    faults = [argument for call in calls(nodes, "Statistic") for argument in call.args[2:]]
    for name, position in (("Suspect", 1), ("_in", 2), ("_by_column", 2)):
        faults += [call.args[position] for call in calls(nodes, name) if len(call.args) > position + 1]
    of_terms = ast.walk(ast.parse(Path(suspects.__file__).read_bytes()))
    faults += [item for node in of_terms if isinstance(node, ast.Tuple) for item in node.elts]  # passed on with a star
    words = {fault.value for fault in faults if isinstance(fault, ast.Constant) and isinstance(fault.value, str)}
    verdicts = words - {"spread", "zeros"}  # these two begin the labels of rows
    assert {"over-dispersed", "the shape is missed", "neighbours alternate"} <= verdicts
    assert verdicts - set(quoted) == set()


def test_each_family_can_be_reached_from_a_kind_of_response():
    assert [name for name in FAMILIES if f"`{name}`" not in page("choosing.md")] == []
