"""Files that change while the core reads them."""

import os

import pytest

from abicheck_ops import _core


@pytest.mark.parametrize("change", [os.unlink, lambda path: os.truncate(path, 100)])
def test_a_file_that_vanishes_or_shrinks_after_it_is_opened(lab, change):
    path = lab.library("op.so", "int f(); void *p = f;")
    module = _core.ElfFiles().open(str(path))
    change(path)
    (binding,) = _core.bind_all([([module], [module])], True)
    assert binding.damage is not None


def test_a_mapped_file_that_shrinks_is_no_bus_error(lab):
    names = [f"a_function_with_a_long_name_{n}" for n in range(3000)]
    big = lab.library("libbig.so", "".join(f"char {name} = 1;" for name in names))
    op = lab.library("op.so", f"extern char {names[-1]}; void *p = &{names[-1]};")
    provider, user = _core.ElfFiles().open_all([str(big), str(op)])
    os.truncate(big, 0)
    (binding,) = _core.bind_all([([user, provider], [user])], True)
    assert binding.damage == (1, "it changed while it was being read")
