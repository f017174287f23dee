"""A host class with virtual methods, and an op that derives from it."""

BEFORE = ["First", "Second", "Third"]


def _header(methods):
    declared = "".join(f"virtual int {name}();" for name in methods)
    return f"""
        #pragma GCC visibility push(default)
        namespace tensorflow {{ struct Base {{ virtual ~Base(); {declared} }}; }}
        namespace tensorflow {{ int Behaves(Base*); }}
        #pragma GCC visibility pop
        using tensorflow::Base;
    """


def host_source(methods):
    """`Behaves` says whether each virtual call on an object reaches the right method."""
    bodies = "".join(f"int Base::{name}() {{ return {n}; }}" for n, name in enumerate(methods, 1))
    checks = " && ".join(f"b->{name}() == {n}" for n, name in enumerate(methods, 1))
    behaves = f"int tensorflow::Behaves(Base* b) {{ return {checks}; }}"
    return f"{_header(methods)} Base::~Base() {{}} {bodies} {behaves}"


def op_source(shape):
    """`shape` defines a class Op, against the methods in BEFORE."""
    works = 'extern "C" [[gnu::visibility("default")]] int works() { return Behaves(new Op); }'
    return f"{_header(BEFORE)} {shape} {works}"
