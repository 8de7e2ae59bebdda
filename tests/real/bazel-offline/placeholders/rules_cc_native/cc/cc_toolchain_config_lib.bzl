"""Test placeholder for Bazel 7: forwards to Bazel's own copy."""

load("@bazel_tools//tools/cpp:cc_toolchain_config_lib.bzl", _FeatureInfo = "FeatureInfo")

FeatureInfo = _FeatureInfo
