"""Long chains of libraries, whose plans extend one another. A real dlopen judges each library."""

import pytest

import abicheck_ops
from support.lab import assert_names_the_same_thing, real_dlopen

LENGTH = 20  # past the size at which plans are reused


@pytest.mark.parametrize("kind", ["runpath", "rpath"])
@pytest.mark.parametrize("bottom", ["loads", "symbol", "library", "inherited"])
def test_a_chain(lab, gone, kind, bottom):
    """The library at the bottom may lack something that one near the top supplies."""
    needs = {"library": [gone("libgone.so")], "inherited": [lab.library("chain/far/libfar.so")]}
    source = "void above(void); void *p = above;" * (bottom == "symbol")
    chain = [lab.library("chain/lib0.so", source, needs=needs.get(bottom, ()))]
    for number in range(1, LENGTH):
        is_supplier = number == LENGTH - 2
        source = "void above(void) {}" * is_supplier
        paths = {kind: "$ORIGIN" + ":$ORIGIN/far" * is_supplier}
        chain.append(lab.library(f"chain/lib{number}.so", source, needs=chain[-2:], **paths))
    (check,) = abicheck_ops.check("chain", all=True).checks
    assert len(check.libraries) >= LENGTH
    for library in check.libraries:
        verdict, said = real_dlopen(library.path)
        assert library.verdict == verdict, library.path
        assert_names_the_same_thing(library, said)
