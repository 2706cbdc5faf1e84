# What the tests of remote and medical data run against: an S3 server, and other readers.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.13
  - minio-server
  - boto3
  - pydicom=3
  - nibabel
  - pillow
  - safetensors
