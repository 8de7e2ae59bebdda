"""The folder that scikit-build-core adds to CMAKE_MODULE_PATH."""
