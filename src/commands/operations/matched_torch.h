/* Written by cudapin. Stops a build whose torch is not the one that the toolkit was matched to. */
#if defined(__has_include)
#if __has_include(<torch/version.h>)
#include <torch/version.h>
#if TORCH_VERSION_MAJOR != @MAJOR@ || TORCH_VERSION_MINOR != @MINOR@ || TORCH_VERSION_PATCH != @PATCH@
#error "cudapin run matched torch @VERSION@, but this build has another. Build with --no-build-isolation, or require torch==@VERSION@ for the build, or give cudapin the other environment with --python."
#endif
#endif
#endif
