/* Written by cudapin. Stops a build whose torch is not the one that the toolkit was matched to. */
#if defined(__has_include)
/* A torch that has the first header refuses the second in a build for its stable ABI. */
#if __has_include(<torch/headeronly/version.h>)
#include <torch/headeronly/version.h>
#elif __has_include(<torch/version.h>)
#include <torch/version.h>
#endif
#endif
#ifdef TORCH_VERSION_MAJOR
#if TORCH_VERSION_MAJOR != @MAJOR@ || TORCH_VERSION_MINOR != @MINOR@ || TORCH_VERSION_PATCH != @PATCH@
#error "cudapin run matched torch @VERSION@, but this build has another. Build with --no-build-isolation, or require torch==@VERSION@ for the build, or give cudapin the other environment with --python."
#endif
#endif
