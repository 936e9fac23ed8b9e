# Replays the log that `lonca push` has sent to this repository.
name: Audit

on:
  push:
    branches: [main]
  # A push of only the log starts no workflow.
  schedule:
    - cron: "17 3 * * *"

permissions:
  contents: read

jobs:
  audit:
    runs-on: ubuntu-latest
    env:
      GH_TOKEN: ${{ github.token }}
      LONCA_ROOT: ${{ vars.LONCA_ROOT }}
      LONCA_SOURCE: ${{ vars.LONCA_SOURCE }}
    steps:
      - run: cargo install --locked --git "$LONCA_SOURCE" lonca-audit
      - run: gh repo clone "$GITHUB_REPOSITORY" mirror.git -- --mirror
      - run: lonca-audit verify mirror.git --root "$LONCA_ROOT" --shared-trunk --cross-check
