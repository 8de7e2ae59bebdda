# Proposes a refreshed catalog every week. Set the repository variable WHEEL_INDEX to the URL of a Python simple index.
name: catalog

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: write
  pull-requests: write

jobs:
  refresh:
    if: vars.WHEEL_INDEX != ''
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - uses: mamba-org/setup-micromamba@v3
      - name: Refresh the tables, and try what is new
        id: refresh
        # A release that fails the sweep needs a quirk, which a maintainer adds to the pull request.
        continue-on-error: true
        env:
          WHEEL_INDEX: ${{ vars.WHEEL_INDEX }}
        run: |
          rustup update stable
          tools/refresh-catalog "index+$WHEEL_INDEX" >"$RUNNER_TEMP/sweep.md"
      - name: Open a pull request
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          git diff --quiet third_party && exit
          git switch --create "catalog-$GITHUB_RUN_ID"
          git -c user.name='github-actions[bot]' -c user.email='github-actions[bot]@users.noreply.github.com' \
            commit --message 'Refresh the catalog' third_party
          git push --set-upstream origin HEAD
          gh pr create --title 'Refresh the catalog' --body-file "$RUNNER_TEMP/sweep.md"
      - name: Fail if the refresh or the sweep did
        if: steps.refresh.outcome == 'failure'
        run: exit 1
