# Checks the kernels of congruence.toml, and puts the summary on the job's page.
# Copy it to .github/workflows/, and kernels-comment.yml too if you want a comment on each pull request.
#
# It runs the pull request's code, so it has no secret and a token that can only read. Keep it so: do
# not change the event to pull_request_target, and do not give forks a self-hosted runner.
name: Kernels

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: kernels-${{ github.ref }}
  cancel-in-progress: true

jobs:
  gate:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - name: Install Congruence
        working-directory: ${{ runner.temp }}
        env:
          GH_TOKEN: ${{ github.token }}
          # Set these two to the repository that you get Congruence from, and to one of its releases.
          REPOSITORY: OWNER/congruence
          TAG: v0.1.0
        run: |
          name=congruence-$TAG-x86_64-unknown-linux-gnu
          gh release download "$TAG" --repo "$REPOSITORY" --pattern "$name.tar.gz" --pattern SHA256SUMS
          sha256sum --check --ignore-missing SHA256SUMS
          tar -xzf "$name.tar.gz"
          echo "$PWD/$name/bin" >>"$GITHUB_PATH"

      - name: Install a software WebGPU driver, for WGSL kernels
        run: |
          sudo apt-get update -qq
          sudo apt-get install -y -qq --no-install-recommends mesa-vulkan-drivers libvulkan1

      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      # Build your libraries here, and install PyTorch if it is an oracle.

      # A kernel that this runner cannot run fails the gate. Choose the others with --backend or --kernel.
      - name: Run the gate
        run: |
          congruence collect --fail-on fail \
            --ledger "$RUNNER_TEMP/congruence.db" --markdown "$RUNNER_TEMP/summary.md"

      - name: Show the summary
        if: ${{ !cancelled() }}
        working-directory: ${{ runner.temp }}
        run: |
          [ -s summary.md ] || echo '## Congruence has NO VERDICT: an earlier step failed' >summary.md
          cat summary.md >>"$GITHUB_STEP_SUMMARY"

      - name: Keep the summary for the comment
        if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: congruence-summary
          path: ${{ runner.temp }}/summary.md
          overwrite: true
          retention-days: 7
