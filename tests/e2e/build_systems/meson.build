project('versions', 'cpp', 'cuda')

executable(
  'versions',
  'main.cu',
  dependencies: dependency('cuda', modules: ['cublas', 'cuda', 'nccl']),
)
