// Never compiled. Device linking takes its options from the command that Bazel would compile this file with.
