"""Reads, and never runs, the Python code of a package, to learn how it loads its libraries.

The import that is read is that of the package named like the distribution, or else of each package
that holds a library. For each library it gives one of the answers in fate.py.

What is settled
---------------

The environment settles the platform, Python's version, and which files and modules exist. The build
settles the framework's version, device and attributes. The loader model gives the text of a load's
exception, and `--gpu` or a CPU build says whether there is a GPU.

An op package's environment variables are never settled, since the job may be run with any. The one
exception is a package that refuses the framework's build: that is an error even if a variable could
skip the test.

An operator named `cuda_version` is taken to return the CUDA that the package was built with, as it
does in PyTorch's op packages. That comes from a label such as `+cu130` in the package's version.

What is followed
----------------

abicheck enters the package's own modules, and every function, class, decorator, generator and
context manager that runs during the import. It follows `sys.path`, `importlib`, `pkgutil` and
`__import__`. It keeps the order of loads, so a library that is opened first, by its path or by
another distribution's import, is in the process for those that come later.

To read all that an import reaches would take as long as the import. So another distribution is read
only if it ships a library that this package needs, or if it has at most 40 Python files and opens
libraries itself. The frameworks are never read. For code that is not read, abicheck assumes this:

- It loads a library only if it is given the library's name or path. That counts as not followed.
- It raises only what the nearest `try` around the call expects.
- A decorator or a context manager may swallow an exception, unless it comes from Python's own
  library or from a framework.
- Native code may load a library whose name it holds as a string. That counts as not followed too.

A package whose libraries all load is read only if there is a sign of trouble: it has at most 16
modules, names a `.so` file that it does not ship, is for another CUDA or another release, or has
no copy of a library for this release.

The import of a package with no op is only skimmed, as interpreter/skimming.py explains. Past the
limits on steps, depth, turns and open tests, the answer is "was not followed", or a value counts as
unknown. So it is for syntax that the Python which runs abicheck cannot parse.
"""
