"""Loads the extension, which registers its operators as `torch.ops.scaled`."""

import torch

import _scaled  # isort: skip (it needs the libraries that torch loads)

scale = torch.ops.scaled.scale
runtime_version = _scaled.runtime_version
