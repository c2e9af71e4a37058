# Copy this to .github/workflows/. It blocks a pull request unless the gate says go, and comments with the report.
name: Evaluate

on:
  pull_request:

permissions:
  contents: read
  pull-requests: write

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      # It must list eval-pipeline, as in: eval-pipeline @ git+URL
      - run: pip install -r requirements.txt
      - run: eval-pipeline run evals/suite.yaml --gate --out report.md --out report.xml --out report.csv
        env:
          MODEL_API_KEY: ${{ secrets.MODEL_API_KEY }}
          # With a shared store, the gate also compares with the current release. It may be left unset.
          EVAL_PIPELINE_STORE_URL: ${{ secrets.EVAL_PIPELINE_STORE_URL }}
      - name: Show the report
        if: ${{ !cancelled() && hashFiles('report.md') != '' }}
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          cat report.md >> "$GITHUB_STEP_SUMMARY"
          # A pull request from a fork may not comment, which must not change the verdict.
          gh pr comment "$NUMBER" --body-file report.md --edit-last --create-if-none || true
      # The HTML report is left out, because it holds warehouse rows.
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: evaluation
          path: report.*
