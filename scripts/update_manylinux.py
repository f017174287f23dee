"""Rewrites data/manylinux.json from the policy of the installed auditwheel.

For each tag and processor it keeps the newest allowed version of each family, such as
GLIBCXX_3.4.19, and every allowed version that is not a number, such as CXXABI_TM_1.
"""

from __future__ import annotations

import json
from importlib.metadata import distribution
from pathlib import Path

from packaging.version import Version

POLICY = "auditwheel/policy/manylinux-policy.json"


def ceilings(families: dict[str, list[str]]) -> str:
    kept = []
    for family, versions in sorted(families.items()):
        numbered = [version for version in versions if version[0].isdigit()]
        named = sorted(set(versions) - set(numbered))
        kept += [f"{family}_{end}" for end in (max(numbered, key=Version, default="0"), *named)]
    return " ".join(kept)


if __name__ == "__main__":
    auditwheel = distribution("auditwheel")
    policies = json.loads(Path(str(auditwheel.locate_file(POLICY))).read_text(encoding="utf-8"))
    tags = {
        policy["name"].removeprefix("manylinux_").replace("_", "."): {
            processor: ceilings(families)
            for processor, families in policy["symbol_versions"].items()
        }
        for policy in policies
        if policy["symbol_versions"]
    }
    table = {"source": f"The manylinux policy of auditwheel {auditwheel.version}", "tags": tags}
    target = Path(__file__).parents[1] / "data" / "manylinux.json"
    target.write_text(json.dumps(table, indent=1) + "\n", encoding="utf-8")
