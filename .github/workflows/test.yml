name: test
on: [push, pull_request]
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install CPU-only torch
        run: |
          python -m venv .venv
          .venv/bin/pip install 'torch<2.15' 'torchvision<0.30' --index-url https://download.pytorch.org/whl/cpu
      - run: make test
