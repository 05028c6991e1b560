# Posts the summary of kernels.yml on its pull request, and keeps that one comment up to date.
# GitHub runs it only from the default branch.
#
# It can write, so it checks nothing out and runs nothing of the pull request. A fork can put anything
# in the artifact. So the pull request and the job's result come from GitHub, and a fork's summary is
# quoted as plain text.
name: Kernels comment

on:
  workflow_run:
    workflows: [Kernels]
    types: [completed]

permissions: {}

concurrency:
  group: kernels-comment-${{ github.event.workflow_run.head_repository.id }}-${{ github.event.workflow_run.head_branch }}

jobs:
  comment:
    if: github.event.workflow_run.event == 'pull_request'
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    permissions:
      actions: read # the artifact
      pull-requests: write # the comment
    steps:
      - name: Post the summary
        shell: bash
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
          RUN: ${{ github.event.workflow_run.id }}
          RUN_URL: ${{ github.event.workflow_run.html_url }}
          RESULT: ${{ github.event.workflow_run.conclusion }}
          HEAD_SHA: ${{ github.event.workflow_run.head_sha }}
          HEAD_REPO: ${{ github.event.workflow_run.head_repository.full_name }}
          HEAD_BRANCH: ${{ github.event.workflow_run.head_branch }}
          MARK: <!-- congruence -->
        run: |
          pulls=$(gh api --method GET "repos/$GH_REPO/pulls" -f "head=${HEAD_REPO%%/*}:$HEAD_BRANCH" \
            --jq '.[] | select(.head.sha == env.HEAD_SHA) | .number')
          # There is none if it was closed, or if a later commit has a run of its own.
          [ -n "$pulls" ] || exit 0

          # An earlier pass must be replaced even if this run left no summary.
          gh run download "$RUN" --name congruence-summary --dir artifact || true
          {
            printf '%s\n[The kernels job](%s) for %s: **%s**\n\n' "$MARK" "$RUN_URL" "$HEAD_SHA" "$RESULT"
            if [ ! -f artifact/summary.md ] || [ -L artifact/summary.md ]; then
              echo 'It left no summary.'
            elif [ "$HEAD_REPO" = "$GH_REPO" ]; then
              head -c 60000 artifact/summary.md
            else
              head -c 50000 artifact/summary.md | tr -d '\r' | sed -n '1,2000s/^/    /p'
            fi
          } >comment.md

          for pull in $pulls; do
            earlier=$(gh api --paginate "repos/$GH_REPO/issues/$pull/comments" \
              --jq '.[] | select(.user.login == "github-actions[bot]" and (.body | startswith(env.MARK))) | .id' | tail -n 1)
            if [ -n "$earlier" ]; then
              gh api --silent --method PATCH "repos/$GH_REPO/issues/comments/$earlier" -F body=@comment.md
            else
              gh api --silent "repos/$GH_REPO/issues/$pull/comments" -F body=@comment.md
            fi
          done
