"""The table of components, read by Starlark and embedded in the binary.

A row describes the newest CUDA; `before` replaces fields for older releases.
The fields are documented on `Component` in src/catalog/component.rs.
"""

COMPONENTS = json.decode("""{
"cccl": {
  "repository": "cuda_cccl", "nvidia": ["cuda_cccl", "cccl"], "wheel": "nvidia-cuda-cccl",
  "parts": ["headers"], "header_groups": ["cub", "cuda", "nv", "thrust"],
  "marker": "include/cccl/thrust/version.h", "files": ["include/{cccl,cub,cuda,nv,thrust}/**"],
  "before": {"13": {"marker": "include/thrust/version.h"}}
},
"crt": {
  "repository": "cuda_crt", "nvidia": ["cuda_crt"], "wheel": "nvidia-cuda-crt", "since": "13",
  "parts": ["headers"],
  "marker": "include/crt/host_config.h", "files": ["include/crt/**"]
},
"cublas": {
  "repository": "cuda_cublas", "nvidia": ["libcublas"], "wheel": "nvidia-cublas", "megabytes": 420,
  "parts": ["libs", "headers", "static"], "includes": ["cudart"], "rpath": "cu13",
  "targets": {
    "cublas": {"shared": ["libcublas"], "static": ["libcublas_static.a"], "siblings": ["cublasLt"]},
    "cublasLt": {"shared": ["libcublasLt"], "static": ["libcublasLt_static.a"]}
  },
  "marker": "include/cublas_v2.h", "files": ["include/{cublas*,nvblas}.h", "lib/lib{cublas,nvblas}*"],
  "before": {"13": {"rpath": "cublas"}}
},
"cudart": {
  "repository": "cuda_cudart", "nvidia": ["cuda_cudart"], "wheel": "nvidia-cuda-runtime",
  "parts": ["headers", "libs", "tools", "stubs"], "wheel_lacks": ["stubs"],
  "includes": ["crt", "cccl"], "static_needs": ["culibos"], "rpath": "cu13",
  "targets": {
    "cudart": {"shared": ["libcudart"], "static": ["libcudart_static.a", "libcudadevrt.a", "libculibos.a"], "static_linkopts": ["-ldl", "-lpthread", "-lrt"], "links_driver": true},
    "cuda_driver": {"stub": "libcuda.so"}
  },
  "filegroups": {"static": "lib/libcudart_static.a"}, "exports": ["include/cuda.h"],
  "marker": "include/cuda_runtime.h",
  "files": [
    "include/cuda{,EGL,GL,VDPAU}{,Typedefs}.h", "include/{cuComplex,cudaProfilerTypedefs,cudart_platform,mma}.h",
    "include/cuda_{awbarrier,bf16,device_runtime,egl,fp,gl,occupancy,pipeline,runtime,surface,texture,tf32,vdpau}*",
    "include/{builtin,device,driver,library,surface,texture,vector}_types.h", "include/sm_[0-9]*",
    "include/{common,device,driver,math,surface,texture,vector}*_functions.{h,hpp}",
    "include/{channel_descriptor,device_launch_parameters,host_config,host_defines,math_constants}.h",
    "include/cooperative_groups{.h,/**}", "include/nvfunctional",
    "lib/libcuda{rt,devrt}*", "lib/libculibos.a", "lib/stubs/libcuda.so"
  ],
  "before": {
    "13": {"rpath": "cuda_runtime", "parts": ["headers", "libs", "tools", "static", "stubs"], "includes": ["nvcc", "cccl"]},
    "12.9": {"wheel_lacks": ["tools", "static", "stubs"]},
    "12": {"suffix": "11.0"}
  }
},
"cudnn": {
  "repository": "cuda_cudnn", "product": "cudnn", "nvidia": ["cudnn"], "wheel": "nvidia-cudnn", "megabytes": 400,
  "parts": ["libs", "headers", "static"], "needs": ["nvrtc"], "includes": ["cudart"],
  "include_prefix": "third_party/gpus/cudnn", "rpath": "cudnn", "static_flag": "cudnn",
  "targets": {
    "cudnn": {"shared": ["libcudnn", "libcudnn_*"], "static": ["libcudnn_*_static_v*.a"], "static_linkopts": ["-lrt"], "whole_archive": true, "zlib": true}
  },
  "marker": "include/cudnn.h", "files": ["include/cudnn*.h", "lib/libcudnn*"]
},
"cufft": {
  "repository": "cuda_cufft", "nvidia": ["libcufft"], "wheel": "nvidia-cufft", "megabytes": 210,
  "parts": ["libs", "headers", "static"], "includes": ["cudart"], "rpath": "cu13",
  "targets": {
    "cufft": {"shared": ["libcufft"], "static": ["libcufftw_static.a", "libcufft_static.a"], "static_linkopts": ["-Wl,--no-relax"]}
  },
  "marker": "include/cufft.h", "files": ["include/{cufft*,cudalibxt}.h", "lib/libcufft*"],
  "before": {"13": {"rpath": "cufft", "targets": {
    "cufft": {"shared": ["libcufft"], "static": ["libcufftw_static.a", "libcufft_static_nocallback.a"], "static_linkopts": ["-Wl,--no-relax"]}
  }}}
},
"culibos": {
  "repository": "cuda_culibos", "nvidia": ["cuda_culibos"], "wheel": "nvidia-cuda-culibos", "since": "13",
  "parts": ["static"], "wheel_lacks": [],
  "targets": {"culibos_static_library": {"static": ["libculibos.a"]}},
  "marker": "lib/libculibos.a", "files": ["lib/libculibos.a"]
},
"cupti": {
  "repository": "cuda_cupti", "nvidia": ["cuda_cupti"], "wheel": "nvidia-cuda-cupti", "megabytes": 10,
  "parts": ["libs", "headers", "static"], "includes": ["cudart"],
  "include_prefix": "third_party/gpus/cuda/extras/CUPTI/include", "rpath": "cu13",
  "targets": {"cupti": {"shared": ["libcupti"], "static": ["libcupti_static.a"]}},
  "marker": "include/cupti.h",
  "files": [
    "include/{cupti*,nvperf_*,generated_*_meta,cuda_stdint}.h", "include/Open{acc,mp}/**",
    "lib/lib{cupti,nvperf_,pcsamplingutil}*", "lib/libcheckpoint.so"
  ],
  "before": {"13": {"rpath": "cuda_cupti"}, "12": {"suffix": "{major}.{minor}"}}
},
"curand": {
  "repository": "cuda_curand", "nvidia": ["libcurand"], "wheel": "nvidia-curand", "megabytes": 60,
  "parts": ["libs", "headers", "static"], "includes": ["cudart"], "rpath": "cu13",
  "targets": {"curand": {"shared": ["libcurand"], "static": ["libcurand_static.a"]}},
  "marker": "include/curand.h", "files": ["include/curand*.h", "lib/libcurand*"],
  "before": {"13": {"rpath": "curand"}}
},
"cusolver": {
  "repository": "cuda_cusolver", "nvidia": ["libcusolver"], "wheel": "nvidia-cusolver", "megabytes": 200,
  "parts": ["libs", "headers", "static"], "needs": ["nvjitlink", "cusparse", "cublas"],
  "includes": ["cudart", "cublas", "cusparse"], "rpath": "cu13",
  "targets": {
    "cusolver": {"shared": ["libcusolver"], "static": ["libcusolver_static.a", "libcusolver_lapack_static.a", "libcusolver_metis_static.a", "libmetis_static.a"]}
  },
  "marker": "include/cusolverDn.h", "files": ["include/cusolver*.h", "lib/libcusolver*", "lib/libmetis_static.a"],
  "before": {"13": {"rpath": "cusolver"}}
},
"cusparse": {
  "repository": "cuda_cusparse", "nvidia": ["libcusparse"], "wheel": "nvidia-cusparse", "megabytes": 150,
  "parts": ["libs", "headers", "static"], "needs": ["nvjitlink"], "includes": ["cudart"], "rpath": "cu13",
  "targets": {"cusparse": {"shared": ["libcusparse"], "static": ["libcusparse_static.a"]}},
  "marker": "include/cusparse.h", "files": ["include/cusparse{,_*}.h", "lib/libcusparse[._]*"],
  "before": {"13": {"rpath": "cusparse"}}
},
"driver": {
  "repository": "cuda_driver", "nvidia": ["nvidia_driver"], "on_demand": true, "user_mode_driver": true,
  "parts": ["libs"], "suffix": "{version}",
  "targets": {
    "nvidia_driver": {"shared": ["libcuda"], "needed_unversioned": true},
    "nvidia_ptxjitcompiler": {"shared": ["libnvidia-ptxjitcompiler"]}
  },
  "marker": "lib/libcuda.so.1", "files": ["lib/lib{cuda,nvidia-ml,nvidia-ptxjitcompiler}.so*"]
},
"nccl": {
  "repository": "cuda_nccl", "product": "nccl", "wheel": "nvidia-nccl", "megabytes": 300,
  "parts": ["libs", "headers"], "includes": ["cudart"],
  "include_prefix": "third_party/nccl", "rpath": "nccl",
  "targets": {"nccl": {"shared": ["libnccl"]}},
  "marker": "include/nccl.h", "files": ["include/nccl*", "include/nccl_device/**", "lib/libnccl[._]*"]
},
"nvcc": {
  "repository": "cuda_nvcc", "nvidia": ["cuda_nvcc"], "wheel": "nvidia-cuda-nvcc", "megabytes": 60,
  "parts": ["tools", "headers"], "host_tools": true, "toolkit_root": true,
  "needs": ["nvvm", "cudart"], "includes": ["crt"], "static_needs": ["nvptxcompiler"],
  "targets": {"nvptxcompiler": {"static": ["libnvptxcompiler_static.a"], "optional": true}},
  "executables": {"bin2c": "bin/bin2c", "fatbinary": "bin/fatbinary", "nvlink": "bin/nvlink", "ptxas": "bin/ptxas"},
  "filegroups": {"link_stub": "bin/crt/link.stub", "nvvm": "nvvm/libdevice/libdevice.10.bc"}, "exports": ["bin/nvcc"], "borrows": ["nvdisasm"],
  "marker": "bin/nvcc",
  "files": ["bin/{nvcc,nvcc.profile,__nvcc_device_query,bin2c,cudafe++,fatbinary,nvlink,ptxas}", "bin/crt/**", "include/fatbinary_section.h"],
  "before": {"13": {
    "parts": ["tools", "headers", "libs", "static"], "wheel_lacks": ["tools", "libs", "static"],
    "files": [
      "bin/{nvcc,nvcc.profile,__nvcc_device_query,bin2c,cudafe++,fatbinary,nvlink,ptxas}", "bin/crt/**", "nvvm/{bin,include,lib64,libdevice}/**",
      "include/{fatbinary_section,nvPTXCompiler}.h", "include/crt/**", "lib/libnvptxcompiler_static.a"
    ]
  }}
},
"nvdisasm": {
  "repository": "cuda_nvdisasm", "nvidia": ["cuda_nvdisasm"], "wheel": "nvidia-cuda-nvdisasm", "on_demand": true,
  "parts": ["tools"], "host_tools": true,
  "executables": {"nvdisasm": "bin/nvdisasm"}, "exports": ["bin/nvdisasm"],
  "marker": "bin/nvdisasm", "files": ["bin/nvdisasm"],
  "before": {"13": {"wheel": null}}
},
"nvjitlink": {
  "repository": "cuda_nvjitlink", "nvidia": ["libnvjitlink"], "wheel": "nvidia-nvjitlink", "since": "12", "megabytes": 40,
  "parts": ["libs", "headers", "static"], "rpath": "cu13",
  "targets": {"nvjitlink": {"shared": ["libnvJitLink"], "static": ["libnvJitLink_static.a"]}},
  "marker": "include/nvJitLink.h", "files": ["include/nvJitLink.h", "lib/libnvJitLink*"],
  "before": {"13": {"rpath": "nvjitlink"}}
},
"nvml": {
  "repository": "cuda_nvml", "nvidia": ["cuda_nvml_dev"], "wheel": "nvidia-nvml-dev",
  "parts": ["headers", "stubs"], "include_prefix": "third_party/gpus/cuda/nvml/include",
  "targets": {"nvml": {"stub": "libnvidia-ml.so"}, "nvidia-ml_stub": {"siblings": ["nvml"]}},
  "marker": "include/nvml.h", "files": ["include/nvml.h", "lib/stubs/libnvidia-ml.so"]
},
"nvprune": {
  "repository": "cuda_nvprune", "nvidia": ["cuda_nvprune"], "on_demand": true,
  "parts": ["tools"], "host_tools": true,
  "executables": {"nvprune": "bin/nvprune"},
  "marker": "bin/nvprune", "files": ["bin/nvprune"]
},
"nvptxcompiler": {
  "repository": "cuda_nvptxcompiler", "nvidia": ["libnvptxcompiler"], "wheel": "nvidia-nvptxcompiler", "since": "13", "megabytes": 20,
  "parts": ["static", "headers"], "wheel_lacks": [], "include_prefix": "",
  "targets": {"nvptxcompiler": {"static": ["libnvptxcompiler_static.a"]}},
  "marker": "include/nvPTXCompiler.h", "files": ["include/nvPTXCompiler.h", "lib/libnvptxcompiler_static.a"]
},
"nvrtc": {
  "repository": "cuda_nvrtc", "nvidia": ["cuda_nvrtc"], "wheel": "nvidia-cuda-nvrtc", "megabytes": 90,
  "parts": ["libs", "headers", "static"], "static_needs": ["nvptxcompiler"], "rpath": "cu13", "static_flag": "nvrtc",
  "targets": {
    "nvrtc": {"shared": ["libnvrtc"], "dlopened": ["libnvrtc-builtins"], "static": ["libnvrtc_static.a", "libnvrtc-builtins_static.a"]}
  },
  "marker": "include/nvrtc.h", "files": ["include/nvrtc.h", "lib/libnvrtc*"],
  "before": {"13": {"rpath": "cuda_nvrtc", "static_needs": ["nvcc"]}, "12": {"suffix": "11.2"}}
},
"nvshmem": {
  "repository": "nvidia_nvshmem", "product": "nvshmem", "nvidia": ["libnvshmem"], "wheel": "nvidia-nvshmem", "megabytes": 60,
  "parts": ["libs", "headers", "tools", "static"], "wheel_lacks": [], "includes": ["cudart"],
  "include_prefix": "third_party/nvshmem", "rpath": "nvshmem",
  "targets": {"nvshmem": {"shared": ["libnvshmem_host", "nvshmem_bootstrap_uid", "nvshmem_transport_ibrc"]}},
  "filegroups": {"libnvshmem_device": "lib/libnvshmem_device.bc"},
  "marker": "include/nvshmem.h",
  "files": ["include/nvshmem*.h", "include/{bootstrap_device_host,device,device_host,device_host_transport,host,non_abi}/**", "lib/{lib,}nvshmem*", "bin/nvshmem*"]
},
"nvtx": {
  "repository": "cuda_nvtx", "nvidia": ["cuda_nvtx"], "wheel": "nvidia-nvtx",
  "parts": ["headers", "libs"],
  "marker": "include/nvtx3/nvToolsExt.h", "files": ["include/nvToolsExt*.h", "include/nvtx3/**", "lib/lib{nvToolsExt,nvtx3interop}*"]
},
"nvvm": {
  "repository": "cuda_nvvm", "nvidia": ["libnvvm"], "wheel": "nvidia-nvvm", "since": "13", "megabytes": 70,
  "parts": ["tools", "headers", "libs"], "host_tools": true,
  "filegroups": {"cicc": "nvvm/bin/cicc", "nvvm": "nvvm/libdevice/libdevice.10.bc"},
  "exports": ["nvvm/bin/cicc", "nvvm/libdevice/libdevice.10.bc"],
  "marker": "nvvm/bin/cicc", "files": ["nvvm/{bin,include,lib64,libdevice}/**", "include/nvvm.h", "lib/libnvvm.so*"]
},
"profiler_api": {
  "repository": "cuda_profiler_api", "aliases": ["profiler"], "nvidia": ["cuda_profiler_api"], "wheel": "nvidia-cuda-profiler-api", "since": "11.8",
  "parts": ["headers"], "includes": ["cudart"],
  "marker": "include/cuda_profiler_api.h", "files": ["include/{cudaProfiler,cuda_profiler_api}.h"]
},
"cuobjdump": {
  "nvidia": ["cuda_cuobjdump"], "wheel": "nvidia-cuda-cuobjdump", "on_demand": true,
  "parts": ["tools"], "host_tools": true,
  "marker": "bin/cuobjdump", "files": ["bin/cuobjdump"],
  "before": {"13": {"wheel": null}}
}
}""")
