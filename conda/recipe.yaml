# Build it with: rattler-build build --recipe conda --channel conda-forge
package:
  name: singa-cli
  version: 0.1.0

source:
  path: ..

build:
  script: python -m pip install . --no-deps --no-build-isolation
  python:
    entry_points:
      - singa = singa_cli.main:main

requirements:
  build:
    - ${{ compiler('c') }}
  host:
    - python
    - pip
    - setuptools >=77
  run:
    - python
    - beautifulsoup4 >=4.13
    - click >=8.2
    - numpy >=1.26
    - pillow >=11.2.1
    - platformdirs >=4
    - psutil >=5.9
    - pydantic >=2.9
    - pyyaml >=6.0.1
    - rich >=13.7
    - safetensors >=0.4.3
    - urllib3 >=2.2

tests:
  - script:
      - singa train quickstart --device cpu

about:
  summary: Train neural nets from a YAML job, on CPU, CUDA and OpenCL
  license: Apache-2.0
  license_file: LICENSE
