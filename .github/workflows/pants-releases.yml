name: Pants releases

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  end-to-end:
    name: Pants ${{ matrix.pants }}
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        pants: [2.25.0, 2.26.0, 2.27.0, 2.28.0, 2.29.0, 2.30.0, 2.31.0, 2.32.0, 2.33.0]
    steps:
      # In a folder of its own, since the launcher would take the release from our pants.toml.
      - uses: actions/checkout@v7
        with:
          path: pants-cuda
          persist-credentials: false

      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"

      - name: Choose the release
        env:
          RELEASE: ${{ matrix.pants }}
        run: printf '[GLOBAL]\npants_version = "%s"\n' "$RELEASE" > pants.toml

      # A commit, because v10 would take `disable` for a hash and upload every toolchain.
      - uses: pantsbuild/actions/init-pants@511e83e07e777b95f293bc70df1b836a168c7a4d
        with:
          gha-cache-key: pants-${{ matrix.pants }}
          named-caches-hash: disable

      - name: Install what the tests run
        run: |
          # Ubuntu 24.04 denies the user namespaces that the remote worker's sandbox needs.
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
          python -m pip install --require-hashes -r pants-cuda/3rdparty/requirements.txt

      - name: Run the end-to-end suite
        working-directory: pants-cuda
        env:
          PANTS_CUDA_TEST_VERSION: ${{ matrix.pants }}
        run: PANTS_CUDA_TEST_PANTS=$(command -v pants) python -m pytest tests/e2e
