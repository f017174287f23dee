"""Packs folders into wheels."""

import zipfile

MANYLINUX = "py3-none-manylinux2014_x86_64"


def make_wheel(
    site, name, version="1.0", tops=None, tag=MANYLINUX, requires=(), extra=None, python=None
):
    """Writes dist/<name>.whl beside `site`, from the folders `tops` in it."""
    stem = f"{name.replace('-', '_')}-{version}"
    path = site.parent / "dist" / f"{stem}-{tag}.whl"
    path.parent.mkdir(exist_ok=True)
    files = {
        str(file.relative_to(site)): file.read_bytes()
        for top in ([name] if tops is None else tops)
        for file in sorted((site / top).rglob("*"))
        if file.is_file()
    }
    files.update(extra or {})
    headers = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {r}" for r in requires)]
    headers += [f"Requires-Python: {python}"] if python else []
    files[f"{stem}.dist-info/METADATA"] = "\n".join(["Metadata-Version: 2.1", *headers, ""])
    files[f"{stem}.dist-info/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n"
    listed = [*files, f"{stem}.dist-info/RECORD"]
    files[listed[-1]] = "".join(f"{each},,\n" for each in listed)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, contents in files.items():
            archive.writestr(member, contents)
    return path
