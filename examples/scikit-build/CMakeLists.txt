cmake_minimum_required(VERSION 3.28)
project(nccl_example LANGUAGES NONE)

include(Cudapin)
enable_language(CUDA)

add_library(native MODULE native.cu)
target_link_libraries(native PRIVATE CUDA::nccl)
cudapin_add_wheel_rpaths(native nccl_example)
install(TARGETS native DESTINATION nccl_example)
