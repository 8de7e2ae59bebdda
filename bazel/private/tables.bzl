"""Written by `cudapin repository tables`. Do not edit."""

# The binary must report the same two.
PROTOCOL = 3
RELEASE = "0.3.0"

# These choose the default toolkit's versions and platform.
DEFAULT_TOOLKIT_VARIABLES = [
    "CUDAPIN_TOOLKIT",
    "CUDA_REDIST_TARGET_PLATFORM",
    "HERMETIC_CUDA_UMD_VERSION",
    "HERMETIC_CUDA_VERSION",
    "HERMETIC_CUDNN_VERSION",
    "HERMETIC_CUDSS_VERSION",
    "HERMETIC_CUSPARSELT_VERSION",
    "HERMETIC_CUTENSOR_VERSION",
    "HERMETIC_NCCL_VERSION",
    "HERMETIC_NVCOMP_VERSION",
    "HERMETIC_NVSHMEM_VERSION",
    "LOCAL_CUDA_PATH",
    "LOCAL_CUDNN_PATH",
    "LOCAL_CUDSS_PATH",
    "LOCAL_CUSPARSELT_PATH",
    "LOCAL_CUTENSOR_PATH",
    "LOCAL_NCCL_PATH",
    "LOCAL_NVCOMP_PATH",
    "LOCAL_NVSHMEM_PATH",
    "NVSHMEM_REDIST_TARGET_PLATFORM",
    "TF_CUDA_VERSION",
    "TF_CUDNN_VERSION",
]

# These hold for every toolkit.
SHARED_VARIABLES = [
    "CUDAPIN_CACHE_DIR",
    "CUDAPIN_DOWNLOADER",
    "CUDAPIN_FROM",
    "CUDAPIN_LINK_MODE",
    "CUDAPIN_LOCK",
    "CUDAPIN_LOCKED",
    "CUDAPIN_NO_PROJECT",
    "CUDAPIN_OFFLINE",
    "CUDAPIN_READ_ONLY_CACHES",
    "CUDAPIN_SOURCES",
    "CUDAPIN_STALL_SECONDS",
    "HERMETIC_CLANG_VERSION",
    "HERMETIC_CUDA_COMPUTE_CAPABILITIES",
    "HERMETIC_GCC_VERSION",
    "HERMETIC_GLIBC_VERSION",
    "LOCAL_CCCL_PATH",
    "TF_CUDA_COMPUTE_CAPABILITIES",
]

# Each has a flag link_<name>_static_libs.
STATIC_FLAGS = [
    "cuda",
    "cudnn",
    "nvrtc",
]

# CUDA comes first.
PRODUCTS = json.decode(r"""{
"cuda": {"local_variable":"LOCAL_CUDA_PATH","version_variables":["HERMETIC_CUDA_VERSION","TF_CUDA_VERSION"]},
"cudnn": {"local_variable":"LOCAL_CUDNN_PATH","version_variables":["HERMETIC_CUDNN_VERSION","TF_CUDNN_VERSION"]},
"nccl": {"local_variable":"LOCAL_NCCL_PATH","version_variables":["HERMETIC_NCCL_VERSION"]},
"nvshmem": {"local_variable":"LOCAL_NVSHMEM_PATH","version_variables":["HERMETIC_NVSHMEM_VERSION"]},
"cutensor": {"local_variable":"LOCAL_CUTENSOR_PATH","version_variables":["HERMETIC_CUTENSOR_VERSION"]},
"cusparselt": {"local_variable":"LOCAL_CUSPARSELT_PATH","version_variables":["HERMETIC_CUSPARSELT_VERSION"]},
"cudss": {"local_variable":"LOCAL_CUDSS_PATH","version_variables":["HERMETIC_CUDSS_VERSION"]},
"nvcomp": {"local_variable":"LOCAL_NVCOMP_PATH","version_variables":["HERMETIC_NVCOMP_VERSION"]}
}""")

# `Labels` in src/emit/bazel/labels.rs describes the fields.
COMPONENTS = json.decode(r"""{
"cccl": {"repository":"cuda_cccl","product":"cuda","parts":["headers"],"libraries":[],"files":{},"executables":{},"filegroups":{},"exports":[],"header_groups":["cub","cuda","nv","thrust"],"borrows":[],"host_tools":false,"is_compiler":false,"on_demand":false,"user_mode_driver":false},
"crt": {"repository":"cuda_crt","product":"cuda","parts":["headers"],"libraries":[],"files":{},"executables":{},"filegroups":{},"exports":[],"header_groups":[],"borrows":[],"host_tools":false,"is_compiler":false,"on_demand":false,"user_mode_driver":false},
"cublas": {"repository":"cuda_cublas","product":"cuda","parts":["headers","libs","static","stubs","loaded"],"libraries":["cublas","cublasLt"],"files":{},"executables":{},"filegroups":{},"exports":[],"header_groups":[],"borrows":[],"host_tools":false,"is_compiler":false,"on_demand":false,"user_mode_driver":false},
"cudart": {"repository":"cuda_cudart","product":"cuda","parts":["headers","tools","libs","static","stubs"],"libraries":["cuda_driver","cudart"],"files":{"include/cuda.h":"headers","lib/libcudadevrt.a":"tools","lib/libcudart_static.a":"tools"},"executables":{},"filegroups":{"static":"lib/libcudart_static.a"},"exports":["include/cuda.h"],"header_groups":[],"borrows":[],"host_tools":false,"is_compiler":false,"on_demand":false,"user_mode_driver":false},
"cudnn": {"repository":"cuda_cudnn","product":"cudnn","parts":["headers","libs","static","stubs"],"libraries":["cudnn"],"files":{},"executables":{},"filegroups":{},"exports":[],"header_groups":[],"borrows":[],"host_tools":false,"is_compiler":false,"on_demand":false,"user_mode_driver":false},
"cudss": {"repository":"cuda_cudss","product":"cudss","parts":["headers","libs","stubs"],"libraries":["cudss"],"files":{},"executables":{},"filegroups":{},"exports":[],"header_groups":[],"borrows":[],"host_tools":false,"is_compiler":false,"on_demand":false,"user_mode_driver":false},
"cufft": {"repository":"cuda_cufft","product":"cuda","parts":["headers","libs","static","stubs"],"libraries":["cufft"],"files":{},"executables":{},"filegroups":{},"exports":[],"header_groups":[],"borrows":[],"host_tools":false,"is_compiler":false,"on_demand":false,"user_mode_driver":false},
"cufile": {"repository":"cuda_cufile","product":"cuda","parts":["headers","tools","libs","static","stubs"],"libraries":["cufile"],"files":{},"executables":{},"filegroups":{},"exports":[],"header_groups":[],"borrows":[],"host_tools":false,"is_compiler":false,"on_demand":true,"user_mode_driver":false},
"culibos": {"repository":"cuda_culibos","product":"cuda","parts":["static"],"libraries":["culibos_static_library"],"files":{},"executables":{},"filegroups":{},"exports":[],"header_groups":[],"borrows":[],"host_tools":false,"is_compiler":false,"on_demand":false,"user_mode_driver":false},
"cupti": {"repository":"cuda_cupti","product":"cuda","parts":["headers","libs","static","stubs"],"libraries":["cupti","nvperf_host","nvperf_target"],"files":{},"executables":{},"filegroups":{},"exports":[],"header_groups":[],"borrows":[],"host_tools":false,"is_compiler":false,"on_demand":false,"user_mode_driver":false},
"curand": {"repository":"cuda_curand","product":"cuda","parts":["headers","libs","static","stubs"],"libraries":["curand"],"files":{},"executables":{},"filegroups":{},"exports":[],"header_groups":[],"borrows":[],"host_tools":false,"is_compiler":false,"on_demand":false,"user_mode_driver":false},
"cusolver": {"repository":"cuda_cusolver","product":"cuda","parts":["headers","libs","static","stubs"],"libraries":["cusolver"],"files":{},"executables":{},"filegroups":{},"exports":[],"header_groups":[],"borrows":[],"host_tools":false,"is_compiler":false,"on_demand":false,"user_mode_driver":false},
"cusparse": {"repository":"cuda_cusparse","product":"cuda","parts":["headers","libs","static","stubs"],"libraries":["cusparse"],"files":{},"executables":{},"filegroups":{},"exports":[],"header_groups":[],"borrows":[],"host_tools":false,"is_compiler":false,"on_demand":false,"user_mode_driver":false},
"cusparselt": {"repository":"cuda_cusparselt","product":"cusparselt","parts":["headers","libs","stubs"],"libraries":["cusparselt"],"files":{},"executables":{},"filegroups":{},"exports":[],"header_groups":[],"borrows":[],"host_tools":false,"is_compiler":false,"on_demand":false,"user_mode_driver":false},
"cutensor": {"repository":"cuda_cutensor","product":"cutensor","parts":["headers","libs","stubs"],"libraries":["cutensor","cutensorMg"],"files":{},"executables":{},"filegroups":{},"exports":[],"header_groups":[],"borrows":[],"host_tools":false,"is_compiler":false,"on_demand":false,"user_mode_driver":false},
"driver": {"repository":"cuda_driver","product":"cuda","parts":["libs"],"libraries":["nvidia_driver","nvidia_ptxjitcompiler"],"files":{},"executables":{},"filegroups":{},"exports":[],"header_groups":[],"borrows":[],"host_tools":false,"is_compiler":false,"on_demand":true,"user_mode_driver":true},
"nccl": {"repository":"cuda_nccl","product":"nccl","parts":["headers","tools","libs","stubs"],"libraries":["nccl"],"files":{},"executables":{},"filegroups":{},"exports":[],"header_groups":[],"borrows":[],"host_tools":false,"is_compiler":false,"on_demand":false,"user_mode_driver":false},
"npp": {"repository":"cuda_npp","product":"cuda","parts":["headers","libs","static","stubs"],"libraries":["npp","nppc","nppi","nppial","nppicc","nppidei","nppif","nppig","nppim","nppist","nppisu","nppitc","npps"],"files":{},"executables":{},"filegroups":{},"exports":[],"header_groups":[],"borrows":[],"host_tools":false,"is_compiler":false,"on_demand":true,"user_mode_driver":false},
"nvcc": {"repository":"cuda_nvcc","product":"cuda","parts":["headers","tools","libs","static","root"],"libraries":["nvptxcompiler"],"files":{"bin/bin2c":"tools","bin/crt/link.stub":"tools","bin/fatbinary":"tools","bin/nvcc":"tools","bin/nvlink":"tools","bin/ptxas":"tools","nvvm/libdevice/libdevice.10.bc":"tools"},"executables":{"bin2c":"bin/bin2c","fatbinary":"bin/fatbinary","nvlink":"bin/nvlink","ptxas":"bin/ptxas"},"filegroups":{"link_stub":"bin/crt/link.stub","nvvm":"nvvm/libdevice/libdevice.10.bc"},"exports":["bin/nvcc"],"header_groups":[],"borrows":["nvdisasm"],"host_tools":true,"is_compiler":true,"on_demand":false,"user_mode_driver":false},
"nvcomp": {"repository":"cuda_nvcomp","product":"nvcomp","parts":["headers","tools","libs","stubs"],"libraries":["nvcomp","nvcomp_cpu"],"files":{},"executables":{},"filegroups":{},"exports":[],"header_groups":[],"borrows":[],"host_tools":false,"is_compiler":false,"on_demand":false,"user_mode_driver":false},
"nvdisasm": {"repository":"cuda_nvdisasm","product":"cuda","parts":["tools"],"libraries":[],"files":{"bin/nvdisasm":"tools"},"executables":{"nvdisasm":"bin/nvdisasm"},"filegroups":{},"exports":["bin/nvdisasm"],"header_groups":[],"borrows":[],"host_tools":true,"is_compiler":false,"on_demand":true,"user_mode_driver":false},
"nvfatbin": {"repository":"cuda_nvfatbin","product":"cuda","parts":["headers","libs","static","stubs"],"libraries":["nvfatbin"],"files":{},"executables":{},"filegroups":{},"exports":[],"header_groups":[],"borrows":[],"host_tools":false,"is_compiler":false,"on_demand":true,"user_mode_driver":false},
"nvjitlink": {"repository":"cuda_nvjitlink","product":"cuda","parts":["headers","libs","static","stubs","loaded"],"libraries":["nvjitlink"],"files":{},"executables":{},"filegroups":{},"exports":[],"header_groups":[],"borrows":[],"host_tools":false,"is_compiler":false,"on_demand":false,"user_mode_driver":false},
"nvjpeg": {"repository":"cuda_nvjpeg","product":"cuda","parts":["headers","libs","static","stubs"],"libraries":["nvjpeg"],"files":{},"executables":{},"filegroups":{},"exports":[],"header_groups":[],"borrows":[],"host_tools":false,"is_compiler":false,"on_demand":true,"user_mode_driver":false},
"nvml": {"repository":"cuda_nvml","product":"cuda","parts":["headers","stubs"],"libraries":["nvidia-ml_stub","nvml"],"files":{},"executables":{},"filegroups":{},"exports":[],"header_groups":[],"borrows":[],"host_tools":false,"is_compiler":false,"on_demand":false,"user_mode_driver":false},
"nvprune": {"repository":"cuda_nvprune","product":"cuda","parts":["tools"],"libraries":[],"files":{"bin/nvprune":"tools"},"executables":{"nvprune":"bin/nvprune"},"filegroups":{},"exports":[],"header_groups":[],"borrows":[],"host_tools":true,"is_compiler":false,"on_demand":true,"user_mode_driver":false},
"nvptxcompiler": {"repository":"cuda_nvptxcompiler","product":"cuda","parts":["headers","static"],"libraries":["nvptxcompiler"],"files":{},"executables":{},"filegroups":{},"exports":[],"header_groups":[],"borrows":[],"host_tools":false,"is_compiler":false,"on_demand":false,"user_mode_driver":false},
"nvrtc": {"repository":"cuda_nvrtc","product":"cuda","parts":["headers","libs","static","stubs"],"libraries":["nvrtc"],"files":{},"executables":{},"filegroups":{},"exports":[],"header_groups":[],"borrows":[],"host_tools":false,"is_compiler":false,"on_demand":false,"user_mode_driver":false},
"nvshmem": {"repository":"nvidia_nvshmem","product":"nvshmem","parts":["headers","tools","libs","static","stubs"],"libraries":["nvshmem","nvshmem_device"],"files":{"lib/libnvshmem_device.a":"tools","lib/libnvshmem_device.bc":"tools"},"executables":{},"filegroups":{"libnvshmem_device":"lib/libnvshmem_device.bc"},"exports":[],"header_groups":[],"borrows":[],"host_tools":false,"is_compiler":false,"on_demand":false,"user_mode_driver":false},
"nvtx": {"repository":"cuda_nvtx","product":"cuda","parts":["headers","libs","stubs"],"libraries":[],"files":{},"executables":{},"filegroups":{},"exports":[],"header_groups":[],"borrows":[],"host_tools":false,"is_compiler":false,"on_demand":false,"user_mode_driver":false},
"nvvm": {"repository":"cuda_nvvm","product":"cuda","parts":["headers","tools","libs","stubs"],"libraries":[],"files":{"nvvm/bin/cicc":"tools","nvvm/libdevice/libdevice.10.bc":"tools"},"executables":{},"filegroups":{"cicc":"nvvm/bin/cicc","nvvm":"nvvm/libdevice/libdevice.10.bc"},"exports":["nvvm/bin/cicc","nvvm/libdevice/libdevice.10.bc"],"header_groups":[],"borrows":[],"host_tools":true,"is_compiler":false,"on_demand":false,"user_mode_driver":false},
"profiler_api": {"repository":"cuda_profiler_api","product":"cuda","parts":["headers"],"libraries":[],"files":{},"executables":{},"filegroups":{},"exports":[],"header_groups":[],"borrows":[],"host_tools":false,"is_compiler":false,"on_demand":false,"user_mode_driver":false}
}""")

# What a plan holds with no CUDA version: for each component, and for each target CPU.
FILES_WITHOUT_CUDA = json.decode(r"""{
"component": {"version.bzl":"\"\"\"The suffix of the main library's file name.\"\"\"\n\nVERSION = \"\"\n","version.txt":""},
"x86_64": {"manifest.json":"{\n  \"schema\": 1,\n  \"platform\": \"linux-x86_64\",\n  \"cuda\": null,\n  \"cudnn\": null,\n  \"nccl\": null,\n  \"nvshmem\": null,\n  \"cutensor\": null,\n  \"cusparselt\": null,\n  \"cudss\": null,\n  \"nvcomp\": null,\n  \"compute_capabilities\": [],\n  \"components\": []\n}\n","requirements.txt":"","version.bzl":"\"\"\"Written by cudapin. Do not edit.\"\"\"\n\nCUDA_VERSION = \"\"\n\nCUDNN_VERSION = \"\"\n\nNCCL_VERSION = \"\"\n\nNVSHMEM_VERSION = \"\"\n\nCUTENSOR_VERSION = \"\"\n\nCUSPARSELT_VERSION = \"\"\n\nCUDSS_VERSION = \"\"\n\nNVCOMP_VERSION = \"\"\n\nCOMPUTE_CAPABILITIES = []\n\nVERSIONS = {}\n\nREQUIREMENTS = {}\n\nRPATHS = {}\n"},
"aarch64": {"manifest.json":"{\n  \"schema\": 1,\n  \"platform\": \"linux-sbsa\",\n  \"cuda\": null,\n  \"cudnn\": null,\n  \"nccl\": null,\n  \"nvshmem\": null,\n  \"cutensor\": null,\n  \"cusparselt\": null,\n  \"cudss\": null,\n  \"nvcomp\": null,\n  \"compute_capabilities\": [],\n  \"components\": []\n}\n","requirements.txt":"","version.bzl":"\"\"\"Written by cudapin. Do not edit.\"\"\"\n\nCUDA_VERSION = \"\"\n\nCUDNN_VERSION = \"\"\n\nNCCL_VERSION = \"\"\n\nNVSHMEM_VERSION = \"\"\n\nCUTENSOR_VERSION = \"\"\n\nCUSPARSELT_VERSION = \"\"\n\nCUDSS_VERSION = \"\"\n\nNVCOMP_VERSION = \"\"\n\nCOMPUTE_CAPABILITIES = []\n\nVERSIONS = {}\n\nREQUIREMENTS = {}\n\nRPATHS = {}\n"}
}""")
