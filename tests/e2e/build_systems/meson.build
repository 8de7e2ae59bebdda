project('versions', 'cpp', 'cuda')

executable(
  'versions',
  'main.cu',
  dependencies: dependency('cuda', modules: ['cublas', 'cuda', 'nccl']),
)

core = shared_library(
  'core',
  'core.cc',
  dependencies: [dependency('cublas'), dependency('nccl'), dependency('cudart'), meson.get_compiler('cpp').find_library('cuda')],
)
executable('indirect', 'indirect.cc', link_with: core)
