# Copy this to .github/workflows/, and set the repository variable SKIFF_GIT to where you cloned skiff from.
name: integration
on: [push, pull_request]

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4

      - id: package
        uses: actions/cache@v4
        with:
          path: ~/skiff/target/*.deb
          key: skiff-${{ runner.arch }}-1 # Count up to build a newer skiff.
      - name: Build skiff
        if: steps.package.outputs.cache-hit != 'true'
        env:
          SKIFF_GIT: ${{ vars.SKIFF_GIT }}
        run: git clone --depth 1 "$SKIFF_GIT" ~/skiff && ~/skiff/scripts/deb
      - name: Install skiff
        run: sudo apt-get update && sudo apt-get install -y ~/skiff/target/*.deb && sudo skiff doctor

      - name: Test
        run: sudo env "PATH=$PATH" skiff run --nodes 2 -- make test
