"""What to do about a package that does not fit its host. No fix is given without evidence."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from abicheck_ops.diagnose.evidence import Case
from abicheck_ops.hosts.claims import minor_of
from abicheck_ops.hosts.framework import Framework
from abicheck_ops.hosts.known_packages import KnownPackage, known_package
from abicheck_ops.phrases import release_ranges
from abicheck_ops.result import Fix, Host


def pip_install(*arguments: str) -> str:
    return shlex.join(("pip", "install", *arguments))


def pip_uninstall(*names: str) -> str:
    return shlex.join(("pip", "uninstall", "-y", *names))


def reinstall(case: Case) -> Fix:
    package = case.owner.package
    if package is None:
        return Fix("fetch or build the file again")
    if case.owner.distribution and case.owner.distribution.installer == "conda":
        return Fix(f"reinstall the conda package that provides {package.name}")
    requirement = f"{package.name}=={package.version}"
    command = pip_install("--force-reinstall", "--no-deps", "--no-cache-dir", requirement)
    return Fix(f"reinstall {package.name}, or build its wheel again", command)


def describe_releases(releases: Sequence[tuple[str, str]], case: Case) -> str:
    assert case.fit is not None
    return "; ".join(release_ranges(set(releases), case.fit.catalogued))


def fit_notes(case: Case) -> Iterator[str]:
    """What the catalog says of the package."""
    fit, framework = case.fit, case.running.framework
    if fit is None or framework is None:
        return
    title = framework.title
    if not fit.loading and not _is_claim_catalogued(case):
        yield f"the {title} release that it is for is not in the catalog, so it could not be tried"
    elif not fit.loading:
        yield f"it loads into none of the catalogued {title} releases, so no {title} pin will help"
    elif not fit.advised:
        yield (
            f"it loads into {describe_releases(fit.loading, case)}, but its virtual tables or "
            "its metadata disagree with those, so no pin is advised"
        )
    elif is_foreign_build(case):
        releases = describe_releases(fit.advised, case)
        yield f"it fits the published wheels of {releases}, and this is another build"
    else:
        yield f"it fits {describe_releases(fit.advised, case)}"


def _is_claim_catalogued(case: Case) -> bool:
    return case.fit is not None and any(case.claim.admits(v) for _, v in case.fit.catalogued)


def is_foreign_build(case: Case) -> bool:
    """Whether the host is not the published wheel that most packages are built against."""
    info, fit = case.running.info, case.fit
    if case.running.origin != "pip":
        return True
    hurts = any(each.hurts for each in case.assessments)
    return bool(info and fit and hurts and (info.name, info.version) in fit.loading)


def known(case: Case) -> KnownPackage | None:
    return known_package(case.owner.package.name) if case.owner.package else None


def rebuild(case: Case, spell_flags: bool = True, extra_link: Sequence[str] = ()) -> Fix:
    framework, info = case.running.framework, case.running.info
    if framework is None or info is None:
        return Fix("link the library that defines the missing symbols, or rebuild it")
    lead = f"rebuild it against this {framework.title}'s headers"
    if not spell_flags:
        return Fix(f"{lead}, with the flags that `abicheck flags` prints")
    link = dict.fromkeys((*info.link_flags, *extra_link))
    lines = (f"{lead}, with", shlex.join(info.compile_flags), shlex.join(link))
    return Fix(" ".join(lines), None, lines)


def mend(case: Case, by_rebuilding: Fix | None = None, rebuild_first: bool = False) -> list[Fix]:
    """The ways to make package and host agree, best first."""
    framework, info = case.running.framework, case.running.info
    by_rebuilding = by_rebuilding or rebuild(case)
    if framework is None or info is None:
        return [by_rebuilding]
    pins = list(_pins(case, framework, info))
    package = known(case)
    if package and (command := package.rebuild.get(framework.key)):
        return [Fix(f"rebuild {case.owner} against this {framework.title}", command), *pins]
    if package and package.optional and case.owner.package:
        text = f"uninstall it, if you do not use it ({package.optional})"
        return [Fix(text, pip_uninstall(case.owner.package.name)), *pins]
    if is_foreign_build(case):
        return [*_same_source(case, framework), by_rebuilding]
    if matching := _matching_release(case, framework, info):
        return [matching, *pins]
    return [by_rebuilding, *pins] if rebuild_first else [*pins, by_rebuilding]


def _same_source(case: Case, framework: Framework) -> Iterator[Fix]:
    distribution = case.owner.distribution
    if distribution and distribution.installer != "conda":
        source = f"{framework.title} (conda)" if case.running.origin == "conda" else framework.title
        yield Fix(f"take {distribution.package.name} from the same source as {source}")


def _matching_release(case: Case, framework: Framework, info: Host) -> Fix | None:
    package, facts, minor = case.owner.package, known(case), minor_of(info.version) or ""
    if package is None or facts is None or minor not in facts.releases:
        return None
    version = facts.releases[minor]
    is_installed = fnmatchcase(package.version.partition("+")[0], version)
    if is_installed or (info.accelerator == "cpu" and minor in facts.needs_gpu_build):
        return None
    text = f"install the {package.name} that was built for {framework.title} {minor}"
    if facts.variants and ("+" in info.version or info.accelerator != "cuda"):
        return Fix(f"{text}, version {version}: {facts.variants}")  # pip would take the CUDA one.
    # Its requirement would pull another distribution's files over the host's.
    options = [] if info.name == framework.module else ["--no-deps"]
    return Fix(text, pip_install(*options, f"{package.name}=={version}"))


def _pins(case: Case, framework: Framework, info: Host) -> Iterator[Fix]:
    if case.running.origin != "pip":
        return
    if case.fit is None or not _is_claim_catalogued(case):
        if not case.claim.declares(info.version):
            text = f"install the {framework.title} that its metadata asks for"
            wanted = case.claim.declared[0]
            yield Fix(text, _replace_host(info, wanted.name, str(wanted)))
        return
    advised = [each for each in case.fit.advised if each != (info.name, info.version)]
    if not advised:
        return
    python, pythons = case.running.python, case.fit.pythons

    def merit(release: tuple[str, str]) -> tuple[bool, ...]:
        """Of those that pip would install, the least change wins, and then the newest."""
        name, version = release
        has_wheel = python is None or python in pythons[release]
        return has_wheel, case.claim.allows(version), name == info.name, version == info.version

    name, version = best = max(reversed(advised), key=merit)
    if not merit(best)[0]:
        span = " to ".join(dict.fromkeys((pythons[best][0], pythons[best][-1])))
        yield Fix(f"use {name} {version} with Python {span}; it has no wheel for {python}")
        return
    yield Fix(f"use {name} {version}", _replace_host(info, name, f"{name}=={version}"))


def _replace_host(info: Host, name: str, requirement: str) -> str:
    """pip would install another distribution over the host's files, and keep both."""
    if name != info.name and info.source == "installed":
        return f"{pip_uninstall(info.name)} && {pip_install(requirement)}"
    return pip_install(requirement)
