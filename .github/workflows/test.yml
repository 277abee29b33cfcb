name: test
on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        binding: [pyqt6]
        include:
          - { os: ubuntu-latest, binding: pyside6 }
    runs-on: ${{ matrix.os }}
    env:
      QT_API: ${{ matrix.binding }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - uses: pyvista/setup-headless-display-action@v4
        with:
          qt: true
      - run: python scripts/setup dev
      - if: matrix.binding == 'pyside6'
        run: .venv/bin/uv pip install "napari[pyside6]"
      - run: python scripts/test
      - if: runner.os == 'Linux' && matrix.binding == 'pyqt6'
        run: |
          source .venv/bin/activate
          ruff check .
          mypy
          lint-imports
          npe2 validate --imports napari.yaml
          python scripts/check_install.py wheel --reuse-libraries
