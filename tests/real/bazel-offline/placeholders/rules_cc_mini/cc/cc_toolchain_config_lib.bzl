"""Test placeholder for Bazel 9."""

FeatureInfo = provider("A toolchain's feature. There are none here.", fields = [])
