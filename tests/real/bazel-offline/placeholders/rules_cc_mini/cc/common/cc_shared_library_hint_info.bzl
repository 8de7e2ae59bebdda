"""Test placeholder for Bazel 9."""

CcSharedLibraryHintInfo = provider("Nothing here reads it.", fields = ["attributes", "owners"])
