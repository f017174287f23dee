"""A model of glibc's `dlopen(RTLD_NOW | RTLD_LOCAL)`. It knows no framework.

docs/loader.md numbers the rules that comments here refer to.
"""
