# On a tag such as v0.1.0: builds the binaries, the wheels and the sdist, and drafts a release with them.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  RUST: "1.95"
  MATURIN: maturin==1.17.3
  MACOSX_DEPLOYMENT_TARGET: "11.0"

jobs:
  sdist:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Install Rust
        run: rustup toolchain install "$RUST" --profile minimal && rustup default "$RUST"
      - name: Check that the tag is the version
        run: |
          version=$(cargo metadata --locked --no-deps --format-version 1 | jq -r '.packages[] | select(.name == "congruence").version')
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "::error::The tag is $GITHUB_REF_NAME, and Cargo.toml has $version."
            exit 1
          fi
      - run: pipx run --spec "$MATURIN" maturin sdist --out dist
      - uses: actions/upload-artifact@v7
        with:
          name: sdist
          path: dist/*.tar.gz
          if-no-files-found: error

  build:
    needs: sdist
    strategy:
      fail-fast: false
      matrix:
        # The manylinux images link against glibc 2.28, which is as new as some clusters have.
        include:
          - target: x86_64-unknown-linux-gnu
            runner: ubuntu-24.04
            container: quay.io/pypa/manylinux_2_28_x86_64
          - target: aarch64-unknown-linux-gnu
            runner: ubuntu-24.04-arm
            container: quay.io/pypa/manylinux_2_28_aarch64
          - target: aarch64-apple-darwin
            runner: macos-15
    name: ${{ matrix.target }}
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    timeout-minutes: 90
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - name: Prepare the container
        if: matrix.container
        run: |
          curl --proto '=https' --tlsv1.2 -sSf https://sh.rustup.rs | sh -s -- -y --default-toolchain none
          echo "$HOME/.cargo/bin" >>"$GITHUB_PATH"
          # The build asks git for the commit, and the checkout is another user's.
          git config --global --add safe.directory "$PWD"
      - uses: actions/setup-python@v6
        if: ${{ !matrix.container }}
        with:
          python-version: "3.11"
      - name: Install Rust and maturin
        run: |
          rustup toolchain install "$RUST" --profile minimal && rustup default "$RUST"
          python3.11 -m venv "$RUNNER_TEMP/python"
          "$RUNNER_TEMP/python/bin/pip" install "$MATURIN"
          echo "$RUNNER_TEMP/python/bin" >>"$GITHUB_PATH"

      - name: Build the binary
        run: cargo build --release --locked --target "$TARGET" --bin congruence
      - name: Try it, and pack it with its completions and man pages
        run: |
          name=congruence-$GITHUB_REF_NAME-$TARGET
          mkdir -p dist "$name"/{bin,share/{bash-completion/completions,fish/vendor_completions.d,zsh/site-functions}}
          cp "target/$TARGET/release/congruence" "$name/bin"
          cp README.md CHANGELOG.md LICENSE-* "$name"
          congruence=$name/bin/congruence
          "$congruence" collect --backend cpu --variant strict --fail-on open --ledger "$RUNNER_TEMP/try.db"
          "$congruence" completions bash >"$name/share/bash-completion/completions/congruence"
          "$congruence" completions fish >"$name/share/fish/vendor_completions.d/congruence.fish"
          "$congruence" completions zsh >"$name/share/zsh/site-functions/_congruence"
          "$congruence" man --output "$name/share/man/man1"
          tar -czf "dist/$name.tar.gz" "$name"

      - name: Build the wheel
        env:
          COMPATIBILITY: ${{ matrix.container && 'manylinux_2_28' }}
        run: maturin build --release --locked --target "$TARGET" --out dist ${COMPATIBILITY:+--compatibility "$COMPATIBILITY"}
      - name: Try it on the oldest Python that it is for
        run: |
          pip install dist/congruence-*-cp311-abi3-*.whl
          python -I -c 'import congruence'

      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.target }}
          path: dist/*
          if-no-files-found: error

  # The only job that can write, and it runs none of the repository's code.
  draft:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          merge-multiple: true
      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum congruence-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" congruence-* SHA256SUMS --draft --verify-tag \
            --title "Congruence $GITHUB_REF_NAME" \
            --notes "See [the changelog]($GITHUB_SERVER_URL/$GH_REPO/blob/$GITHUB_REF_NAME/CHANGELOG.md)."
