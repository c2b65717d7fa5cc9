channels:
  - conda-forge
dependencies:
  - python =3.11
  - charset-normalizer >=3.3
  - h5py >=3.12
  - numpy >=2.4.5
  - pillow >=11.3
  - pip
  - pydantic >=2.11
  - scipy >=1.15
  - threadpoolctl >=3.5
  # PyPI's torch brings its own CUDA, so it installs on a login node without a GPU. As in constraints.txt.
  - pip:
      - accelerate>=1.10
      - bitsandbytes>=0.49
      - peft==0.22.0
      - pillow-heif>=1
      - timm>=1.0.20
      - torch==2.14.1
      - torchvision==0.29.1
      - transformers==5.27.1
