"""Which parts of the package may import which."""

import ast

from support import ROOT

FAMILIES = "cnpserve.core.families"


def imports_of(path):
    """Every module and name that a file imports, also for annotations or inside a function."""
    found = set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            found |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
    return found


IMPORTS = {
    ".".join(path.relative_to(ROOT / "app").with_suffix("").parts): imports_of(path)
    for path in (ROOT / "app").rglob("*.py")
}


def reached_from(module):
    found, waiting = set(), [module]
    while waiting:
        new = IMPORTS.get(waiting.pop(), set()) - found
        found |= new
        waiting += new
    return found


def test_new_code_reaches_frozen_code_only_to_upgrade_and_to_interpolate():
    frozen = f"{FAMILIES}.frozen"
    users = {
        module.removeprefix(f"{FAMILIES}.")
        for module, imported in IMPORTS.items()
        if not module.startswith(frozen) and any(name.startswith(frozen) for name in imported)
    }
    assert users == {"__init__", "series.upgrading", "surface.upgrading", "series.smoothing"}


def test_no_family_is_part_of_an_import_circle():
    families = [
        module
        for module in IMPORTS
        if module == f"{FAMILIES}.base" or f"{FAMILIES}.base.Family" in IMPORTS[module]
    ]
    assert len(families) > 5
    assert [module for module in families if module in reached_from(module)] == []
