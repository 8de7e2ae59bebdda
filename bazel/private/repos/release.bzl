"""The binaries of this release, by CPU. A checkout has none; tools/release-module writes them into a release's archive."""

RELEASE_SHA256 = {}

RELEASE_URLS = {}
