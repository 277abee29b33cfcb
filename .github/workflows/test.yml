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
        python: ["3.11", "3.13"]
        binding: [pyqt6]
        include:
          - { os: ubuntu-latest, python: "3.12", binding: pyside6 }
    runs-on: ${{ matrix.os }}
    env:
      QT_API: ${{ matrix.binding }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: pyvista/setup-headless-display-action@v4
        with:
          qt: true
      - run: python -m pip install --editable ".[dev]" "napari[${{ matrix.binding }}]"
      - run: python -m pip install --no-deps pytorch-ood==0.4.0
      - run: python -m pytest
      - if: runner.os == 'Linux' && matrix.python == '3.11'
        run: |
          ruff check .
          mypy
          lint-imports
          npe2 validate --imports napari.yaml
          python scripts/check_install.py wheel --reuse-libraries
