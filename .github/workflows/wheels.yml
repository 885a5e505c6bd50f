# Builds every wheel on hosted runners, tests those very files, releases them and indexes them.
# It needs no server and no secret. docs/ci.md says how to use it in your own repository.
name: Wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}

jobs:
  # The checkouts have all history, since a version may come from git's tags.
  shard:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        shard: [0, 1, 2, 3]
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          fetch-depth: 0

      - uses: actions/cache/restore@v6
        with:
          path: ${{ runner.temp }}/parts
          key: parts-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: parts-

      # GitHub ends a job after six hours. This leaves time to upload what was finished.
      - name: Compile a share
        timeout-minutes: 340
        env:
          SHARD: ${{ strategy.job-index }}/${{ strategy.job-total }}
        run: |
          ./pants --cuda-shards-from="$RUNNER_TEMP/parts" \
            cuda-shard --shard="$SHARD" --minutes=300 --output="$RUNNER_TEMP/shard" '::'

      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: ${{ runner.temp }}/shard
          compression-level: 0
          overwrite: true

  assemble:
    needs: shard
    # What a failed shard left undone is compiled here.
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          fetch-depth: 0

      - uses: actions/download-artifact@v8
        with:
          pattern: shard-*
          path: ${{ runner.temp }}/parts

      - uses: actions/cache/save@v6
        with:
          path: ${{ runner.temp }}/parts
          key: parts-${{ github.run_id }}-${{ github.run_attempt }}

      - name: Build every wheel
        run: |
          ./pants --cuda-shards-from="$RUNNER_TEMP/parts" \
            --filter-target-type=cuda_wheel,cuda_test package '::'

      - uses: actions/upload-artifact@v7
        with:
          name: dist
          path: dist/
          if-no-files-found: error

  test:
    needs: assemble
    if: ${{ !cancelled() && needs.assemble.result == 'success' && vars.GPU_RUNNER != '' }}
    runs-on: ${{ vars.GPU_RUNNER }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          fetch-depth: 0

      - uses: actions/download-artifact@v8
        with:
          name: dist
          path: dist/

      - name: Test on the GPU
        run: ./pants --tag=gpu --cuda-require-gpu --cuda-test-from=dist test --report '::'

      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: test-reports
          path: dist/test/reports/

  load:
    needs: assemble
    if: ${{ !cancelled() && needs.assemble.result == 'success' }}
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"

      - uses: actions/download-artifact@v8
        with:
          name: dist
          path: dist/

      - run: python -m pip install packaging uv

      - name: Install and load each wheel that suits this machine
        shell: python
        run: |
          import email, json, pathlib, re, subprocess, sys, tempfile, zipfile
          from packaging.tags import platform_tags
          from packaging.utils import parse_wheel_filename

          # Each file gets a process of its own, so that none leans on what another has loaded.
          LOAD = """
          import ctypes, importlib, importlib.metadata, sys
          project, file, *modules = sys.argv[1:]
          for module in modules:
              importlib.import_module(module)
          for path in importlib.metadata.files(project) if file else ():
              if f"/{path.as_posix()}".endswith(f"/{file}"):
                  ctypes.CDLL(str(path.locate()))
          """
          NO_DRIVER = r"lib(cuda|nvidia-ml)\.so\.1: cannot open"
          NO_DLL = "DLL load failed|Could not find module"  # Windows doesn't say which.

          def torch_of(archive):
              """The very build that the wheel was compiled against, as its SBOM names it."""
              for name in archive.namelist():
                  if name.endswith("/sboms/pants-cuda.cdx.json"):
                      for part in json.loads(archive.read(name))["components"]:
                          if part["name"] == "torch":
                              build = part["version"].partition("+")[2]
                              backend = [f"--torch-backend={build}"] if build else []
                              return [f"torch=={part['version']}", *backend]
              return []

          def python_of(archive, tag):
              if tag.abi != "none":
                  return f"3.{tag.interpreter[3:]}{'t' * tag.abi.endswith('t')}"
              (name,) = (n for n in archive.namelist() if n.endswith(".dist-info/METADATA"))
              allowed = email.message_from_bytes(archive.read(name))["Requires-Python"]
              return allowed or sys.executable

          def check(wheel, project, tag, folder):
              archive, uv = zipfile.ZipFile(wheel), [sys.executable, "-m", "uv"]
              names, torch = archive.namelist(), torch_of(archive)
              python = pathlib.Path(folder, "Scripts/python.exe" if "win" in tag.platform else "bin/python")
              subprocess.run([*uv, "venv", "--no-project", "--python", python_of(archive, tag), folder], check=True)
              subprocess.run([*uv, "pip", "install", "--python", python, wheel, *torch], check=True)

              loaders = [n[:-3].replace("/", ".") for n in names if n.endswith("/_cuda_loader.py")]
              for loader in loaders:
                  subprocess.run([python, "-I", "-m", loader, "--check"], check=True)
              steps = [(n, "", n.split("/")[0]) for n in names if re.fullmatch(r"\w+/__init__\.py", n)]
              links_driver = False
              for name in (n for n in names if re.search(r"\.(so[.\d]*|pyd|dll)$", n)):
                  content, module = archive.read(name), re.sub(r"\.[^/]*$", "", name).replace("/", ".")
                  links_driver |= "cudart" not in name and bool(re.search(rb"nv(cuda|ml)\.dll", content))
                  if f"PyInit_{module.rpartition('.')[2]}\0".encode() in content:
                      steps.append((name, "", module))
                  else:
                      steps.append((name, re.sub(r"^[^/]+\.data/\w+/", "", name), *["torch"][: len(torch)], *loaders))
              for name, *step in steps:
                  done = subprocess.run([python, "-I", "-c", LOAD, project, *step], stderr=subprocess.PIPE, text=True)
                  if not done.returncode:
                      print(f"Loaded {name}", flush=True)
                  elif re.search(NO_DLL if links_driver and "win" in tag.platform else NO_DRIVER, done.stderr):
                      print(f"::warning::{name} needs NVIDIA's driver, so only the job `test` loads it.")
                  else:
                      sys.exit(f"{name} of {wheel.name} doesn't load:\n{done.stderr}")

          suited = 0
          for wheel in sorted(pathlib.Path("dist").rglob("*.whl")):
              project, _, _, (tag,) = parse_wheel_filename(wheel.name)
              if tag.platform in platform_tags():
                  suited += 1
                  with tempfile.TemporaryDirectory() as folder:
                      check(wheel, project, tag, folder)
          if not suited:
              sys.exit("No wheel suits this machine. Take its runner out of the matrix.")

  release:
    needs: [test, load]
    if: >-
      ${{ !cancelled() && github.ref_type == 'tag' && needs.load.result == 'success'
      && (needs.test.result == 'success' || vars.GPU_RUNNER == '') }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    concurrency:
      group: index
      # Otherwise a third tag would cancel the release of the second.
      queue: max
    permissions:
      contents: write
      pages: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
    steps:
      - uses: actions/checkout@v7

      - uses: actions/download-artifact@v8
        with:
          name: dist
          path: dist/

      - name: Check the sizes
        run: |
          if find dist -name '*.whl' -size +2147483647c | grep .; then
            echo "::error::A file of a release must be under 2 GiB. List fewer SMs, or split the wheel."
            exit 1
          fi

      - name: Check out the index
        run: |
          git fetch origin 'refs/heads/gh-pages*:refs/heads/gh-pages*'
          git worktree add "$RUNNER_TEMP/site" gh-pages ||
            git worktree add --orphan -b gh-pages "$RUNNER_TEMP/site"

      # Before the upload, since this refuses a wheel that would replace a published one.
      - name: Add the wheels to the index
        run: |
          ./pants cuda-index --output="$RUNNER_TEMP/site" \
            --url="https://${GH_REPO%/*}.github.io/${GH_REPO#*/}" \
            --wheel-url="https://github.com/$GH_REPO/releases/download/$GITHUB_REF_NAME" \
            'dist/**/*.whl'

      # An immutable release takes files only while it is a draft.
      - name: Attach the wheels to the release
        run: |
          tag=$GITHUB_REF_NAME
          gh release view "$tag" || gh release create "$tag" --draft --verify-tag --generate-notes
          published=$(gh release view "$tag" --json isDraft,assets --jq 'select(.isDraft | not).assets[].name')
          find dist -name '*.whl' | while read -r wheel; do
            grep -qxF "${wheel##*/}" <<<"$published" || gh release upload --clobber "$tag" "$wheel"
          done
          gh release edit "$tag" --draft=false

      - name: Publish the index
        run: |
          cd "$RUNNER_TEMP/site"
          touch .nojekyll
          git add --all
          git -c user.name=github-actions -c user.email=github-actions@users.noreply.github.com \
            commit --allow-empty --message="Add $GITHUB_REF_NAME"
          git push origin gh-pages
          gh api --method POST "repos/$GH_REPO/pages/builds" ||
            echo "::warning::Set GitHub Pages to serve the branch gh-pages."
