# From this folder: micromamba create -f environment.yml
name: pmglm
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - pip:
      - .
