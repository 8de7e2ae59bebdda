name: cudapin
description: Fetch the CUDA, cuDNN, NCCL and NVSHMEM that cudapin.lock pins, and set the environment for later steps
branding:
  icon: package
  color: green

inputs:
  lock:
    description: The lock, which `cudapin lock` wrote
    default: cudapin.lock
  arguments:
    description: More flags for `cudapin fetch`, separated by spaces. A lock with several sets needs the versions of one.
    default: ""
  out:
    description: The folder for the tree. By default it is `cuda` in the runner's temporary folder.
    default: ""
  package:
    description: What pip installs, such as the URL of a released wheel. By default this action's own source is built with Rust.
    default: ""

outputs:
  path:
    description: The tree's folder
    value: ${{ steps.fetch.outputs.path }}

runs:
  using: composite
  steps:
    - name: Install cudapin
      id: install
      shell: bash
      env:
        PACKAGE: ${{ inputs.package }}
        LOCK: ${{ inputs.lock }}
        ARGUMENTS: ${{ inputs.arguments }}
      run: |
        if [ ! -f "$LOCK" ]; then
          echo "::error::There is no lock at $LOCK. Check out the repository first, or run 'cudapin lock' and commit the result."
          exit 1
        fi
        # In a container, the checkout belongs to another user than the job.
        export CUDAPIN_TRUSTED_PROJECTS=${CUDAPIN_TRUSTED_PROJECTS:-${GITHUB_WORKSPACE:-$PWD}}
        echo "CUDAPIN_TRUSTED_PROJECTS=$CUDAPIN_TRUSTED_PROJECTS" >>"$GITHUB_ENV"
        home=$RUNNER_TEMP/cudapin
        python3 -m venv "$home/venv"
        "$home/venv/bin/pip" install --quiet --disable-pip-version-check -- "${PACKAGE:-$GITHUB_ACTION_PATH}"
        # Only the command goes on PATH, so that the job keeps its own Python.
        install -D "$home/venv/bin/cudapin" "$home/bin/cudapin"
        echo "$home/bin" >>"$GITHUB_PATH"
        # The flags count too, since a cache is saved only once and they decide which parts it holds.
        digest=$({ cat -- "$LOCK"; echo "$ARGUMENTS"; } | sha256sum)
        echo "key=cudapin-$RUNNER_ARCH-${digest%% *}" >>"$GITHUB_OUTPUT"
        echo "cache=$("$home/bin/cudapin" cache dir)" >>"$GITHUB_OUTPUT"

    - name: Restore the cache
      uses: actions/cache@v5
      with:
        key: ${{ steps.install.outputs.key }}
        path: ${{ steps.install.outputs.cache }}

    - name: Fetch, and set the environment
      id: fetch
      shell: bash
      env:
        LOCK: ${{ inputs.lock }}
        ARGUMENTS: ${{ inputs.arguments }}
        OUT: ${{ inputs.out }}
      run: |
        out=$(realpath --canonicalize-missing -- "${OUT:-$RUNNER_TEMP/cuda}")
        read -r -a arguments <<<"${ARGUMENTS//$'\n'/ }"
        cudapin fetch --lock="$LOCK" --locked --out="$out" "${arguments[@]}"
        cudapin env "$out" --format github >>"$GITHUB_ENV"
        cudapin env "$out" --format github-path >>"$GITHUB_PATH"
        echo "path=$out" >>"$GITHUB_OUTPUT"
