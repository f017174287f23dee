"""Which GPUs and drivers can run a library's CUDA kernels, by NVIDIA's documentation.

A library's *device code* is its kernels: machine code for some GPUs, and perhaps PTX, which the
driver compiles on first use.

- Machine code for `sm_86` runs on the same major version from that minor on: 8.6 and 8.9.
- PTX for `compute_80` runs on that and every later one, if the driver knows its version of PTX.
- A target with the suffix `a` runs on that GPU alone, and one with `f` as machine code does.
- A Jetson takes only its own machine code or PTX, and its machine code runs on no other GPU. But
  under a framework built with CUDA 13.2 or later, Orin takes `sm_80` and `sm_86` too, by PyTorch's
  rule.

data/gpus.json has the drivers for each GPU, CUDA and PTX. A version that it does not list yet is
taken to need a newer driver than any listed.

nvcc stores each source file's kernels separately, and healthy libraries compile some files for
special targets only. So a library has code for a GPU if at least one in twenty of its files does.

A library that has none is excused as *meant for other GPUs* if another of its package runs on the
GPU, and its path names its target (`hopper/ops.so`), or it has only `a` and `f` targets, or its
oldest target is newer than that other's and the package imports without it. A package that does its
main job without its kernels, as torchao does, gets warnings instead of errors.
"""
