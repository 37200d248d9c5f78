name: agentspec review
description: Check the specs and their artifacts, and fail if the agent's access widened.

inputs:
  base:
    description: The revision to compare with. It is fetched if the checkout lacks it.
    default: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha }}
  file:
    description: One spec. By default every spec in the repository is reviewed.
    default: ""
  strict:
    description: Whether other code or variables count as wider even while the only secrets are the agent's own.
    default: "false"
  policy:
    description: A policy file to keep to.
    default: ""
  artifacts:
    description: Whether .agentspec/ is checked in, and so must match the spec.
    default: "true"
  fail-on-widened:
    description: Whether wider access fails the job.
    default: "true"
  comment:
    description: "Whether to keep the review in a comment on the pull request. It needs `pull-requests: write`."
    default: "false"
  token:
    description: The token for that comment.
    default: ${{ github.token }}

outputs:
  widened:
    description: '"true" if the agent can do something that it could not.'
    value: ${{ steps.review.outputs.widened }}
  report:
    description: The path of the review, in Markdown.
    value: ${{ steps.review.outputs.report }}

runs:
  using: composite
  steps:
    # setup-go would change the Go of the rest of the caller's job. Any Go since 1.21 fetches the one that it needs.
    - id: go
      shell: bash
      run: if go version 2>/dev/null | grep -qE ' go1\.(2[1-9]|[3-9][0-9])'; then echo found=true >>"$GITHUB_OUTPUT"; fi
    - uses: actions/setup-go@v5
      if: steps.go.outputs.found != 'true'
      with:
        go-version-file: ${{ github.action_path }}/go.mod
        cache: false # it can only be keyed by files of the workspace
    - name: Build agentspec
      shell: bash
      run: CGO_ENABLED=0 GOTOOLCHAIN=auto go -C "$GITHUB_ACTION_PATH" build -trimpath -o "$RUNNER_TEMP/agentspec-bin/" ./cmd/agentspec
    - name: Review
      id: review
      shell: bash
      # Inputs go through variables, so that none is read as shell.
      env:
        BASE: ${{ inputs.base }}
        FILE: ${{ inputs.file }}
        STRICT: ${{ inputs.strict }}
        POLICY: ${{ inputs.policy }}
        ARTIFACTS: ${{ inputs.artifacts }}
        FAIL_ON_WIDENED: ${{ inputs.fail-on-widened }}
        COMMENT: ${{ inputs.comment }}
        GH_TOKEN: ${{ inputs.token }}
        PULL_REQUEST: ${{ github.event.pull_request.number }}
      run: PATH="$RUNNER_TEMP/agentspec-bin:$PATH" sh "$GITHUB_ACTION_PATH/scripts/action.sh"
