"""The pip post-install hook.

pip has no hook API, so the hook is a `.pth` file in site-packages, which Python runs at every
start. It does nothing unless the command line has `install` or `uninstall`. Then it notes the
installed distributions, and runs the check at exit if the process was pip and they have changed. So
it is silent for `--dry-run`, a `--target` elsewhere, pip's nested installs and an install that
fails.

A strict hook also checks an install that had nothing to do, so that a retry fails too. One from an
older abicheck writes its newer code to `abicheck_ops_hook-update.pth` when it fails an install.

The check runs in a child process that can import only the standard library, abicheck and its
dependencies. If it crashes or takes over two minutes, pip's own exit status stands.

PEP 829 ends `import` lines in `.pth` files after Python 3.17. Its replacement slows every start of
Python more, so the hook does not use it yet.
"""
