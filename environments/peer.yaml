# The Python tools and launchers that the product is compared with and checked against.
channels: [conda-forge, nodefaults]
dependencies:
  - pytorch=2.10.0=cpu_mkl*
  - torchvision=0.25
  - pillow
  - safetensors
  - tensorboard
  - lightly
  - timm
  - transformers
  - onnx
  - onnxruntime=*=*cpu
  - scikit-learn
  - pycocotools
  - tifffile
  - openmpi=5
