channels:
  - conda-forge
dependencies:
  - python >=3.11,<3.14
  - h5py >=3.12
  - huggingface_hub >=1
  - jinja2 >=3.1
  - matplotlib-base >=3.9
  - numpy >=2
  - pandas >=2.2
  - pillow >=11
  - pillow-heif >=1
  - psutil >=6
  - pydantic >=2.9
  - pyyaml >=6
  - safetensors >=0.8
  - scipy >=1.15
  - tabulate >=0.9
  - threadpoolctl >=3.5
