"""A model of glibc's `dlopen(RTLD_NOW | RTLD_LOCAL)`. It knows no framework.

Comments refer to these rules by number. Each has a compiled case in tests/loader/ that a real
`dlopen` judges. They were confirmed on glibc 2.36, x86-64, except the refusal in rule 23, which
comes from reading later glibc.

Finding a library
-----------------

1. Dependencies load breadth first. Each must be found, even if none of its symbols is used.
2. A library that is already loaded is reused for any name or soname that it answers to, even if the
   package bundles a better copy. A file loads once, however many paths lead to it.
3. A dependency whose name has a slash is opened as a path.
4. Other names are sought in RPATH, `LD_LIBRARY_PATH`, RUNPATH, `ld.so.cache` and the default
   folders, in that order. RPATH and RUNPATH are lists of folders stored in a library. An empty or
   relative entry starts at the working directory.
5. A library inherits the RPATH of the libraries that needed it, and of the Python interpreter.
   RUNPATH is not inherited, and a library that has one uses no RPATH for its direct dependencies.
6. `$ORIGIN` is the folder of the library's path as opened, with symlinks unresolved. `..` is
   followed on disk. `$LIB` and `$PLATFORM` come from the machine.
7. A `glibc-hwcaps/` subfolder that the processor supports is searched before its parent. Before
   glibc 2.37, so are `tls/` and the other legacy subfolders.
8. `-z nodefaultlib` removes the default folders and their cache entries from the search. A library
   named by `DT_FILTER` must be found; one named by `DT_AUXILIARY` need not be.

Accepting a file
----------------

9. The search skips a file of another ELF class (32-bit) or processor, a dangling symlink and an
   unreadable file. At a symlink loop, it moves on to the next list of folders in rule 4.
10. The search stops, and the load fails, at any other file that is not a shared library for this
    system.
11. The loader refuses executables, `-z nodlopen` libraries, debug-only files and files with unknown
    relocations.
12. Section headers play no part. A file is truncated only if it ends inside a segment. The dynamic
    section runs to its `DT_NULL`, whatever size its header gives.

Binding symbols
---------------

13. All newly loaded libraries look up symbols in one list of libraries, the *scope*. First comes
    the global scope: the interpreter's tree, `LD_PRELOAD`, `/etc/ld.so.preload`, and what the
    framework opened globally. Then comes the op's tree. A *tree* is a file with all its direct and
    indirect dependencies.
14. Only symbols that a relocation names are looked up. A weak symbol may stay unresolved.
15. Local, hidden and internal symbols are not definitions. Nor is a symbol at address 0, unless it
    is thread-local or absolute.
16. A definition counts only if the library's GNU or SysV hash table leads to it.

Versions
--------

`f@V` is the symbol `f` at version `V`. A *plain* `f` has no version.

17. Each required version must be defined by the library that it is required from, unless the
    requirement is weak.
18. An import of `f@V` binds to `f@V` or to a plain `f`, in any library of the scope.
19. A library that defines no versions meets every version requirement. But glibc aborts if that
    library has no version table at all and supplies a symbol whose version is required from it. It
    also aborts if versions are required from a library that is not loaded.
20. An import of a plain `f` binds to a plain `f`, or to `f` at the library's first version or at
    its default version.
21. A library with packed relocations (`DT_RELR`) and versioned imports from libc must require
    `GLIBC_ABI_DT_RELR`.

What files cannot settle
------------------------

22. Initial-exec thread-local storage comes from a reserve that the whole process shares. If a load
    needs more than 1,600 bytes of it, the verdict is `unknown`.
23. glibc 2.41 and later refuse an executable stack. An op that asks for one gets a warning, and on
    such a glibc the verdict `unknown`. A library's constructor may also end the process, which only
    `--verify` can see.

What is assumed
---------------

- Packages often open a dependency by path before the library that needs it. For a library that the
  import loads, imports/ says whether that happens in time. For any
  other, a dependency that the search misses is assumed to be loaded first, with a note, if the
  package or a distribution that it requires and imports lists the file in its RECORD.
- The same goes for a library that lacks only symbols of one that is opened with `RTLD_GLOBAL`.
- A dependency that another of the package's libraries names as a string is assumed to be opened by
  that one. Likewise, an extension module that only native code imports, and that does not link the
  framework, is assumed to be imported once the framework's symbols have been made global.
- With no interpreter at hand, CPython's API, libpython, libc and libm count as loaded and global.
  A Python tag in a file's name never changes a verdict.
- The dependencies of a framework wheel count as present.
- Libraries that the job happens to load before it imports the package are not counted.

Manylinux wheels
----------------

A manylinux tag promises certain system libraries and symbol versions on any machine that installs
the wheel. Those libraries count as present, and the checking machine's other libraries do not. To
resolve imports that have no version, abicheck reads the machine's own libc and libstdc++, if they
are for the wheel's processor and as new as its tag.

The wheel may require only the symbol versions that its tag allows, or that the framework itself
requires. So a manylinux2014 wheel that needs `GLIBC_2.34` fails, on any checking machine. The
limits in data/manylinux.json come from auditwheel's policy.

The tags manylinux1 and manylinux2010 were long given to any Linux wheel. Such a wheel is held to
the limits of manylinux2014, and exceeding them is a warning that does not change the verdict.
"""
