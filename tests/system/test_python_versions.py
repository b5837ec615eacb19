"""What only a later Python than this one might show."""

import ast

from support.helpers import ROOT


def shadowed_in(source):
    """From 3.14 on, a class's annotations are read later, when its fields hide such names."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ClassDef):
            fields = [one for one in node.body if isinstance(one, ast.AnnAssign)]
            used = (part for one in fields for part in ast.walk(one.annotation))
            names = {part.id for part in used if isinstance(part, ast.Name)}
            yield from names & {one.target.id for one in fields}


def test_no_field_has_the_name_of_something_in_its_class_s_annotations():
    assert list(shadowed_in("class Jobs: jobs: list[jobs.Job]")) == ["jobs"]
    for folder in ("shared", "producer", "worker", "console"):
        for file in (ROOT / folder).rglob("*.py"):
            assert not list(shadowed_in(file.read_text())), file
