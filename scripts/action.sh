#!/bin/sh
# The step of action.yml that checks and reviews. Its inputs are in variables.
set -u

if [ -z "$BASE" ]; then
	echo "::error title=agentspec::there is no base to compare with: run this on pull_request, or set the input base"
	exit 2
fi
if ! git rev-parse --quiet --verify --end-of-options "$BASE^{commit}" >/dev/null; then
	git fetch --quiet --no-tags --depth=1 --end-of-options origin "$BASE" || exit 2
	BASE=$(git rev-parse FETCH_HEAD)
fi

# agentspec fetches nothing, so a partial clone gets the base's files here.
git diff --no-ext-diff --no-textconv --shortstat --end-of-options "$BASE" HEAD -- >/dev/null

set --
[ -z "$POLICY" ] || set -- --policy "$POLICY"
failed=0

# A pull request may delete a spec.
if [ -z "$FILE" ] && [ "$ARTIFACTS" != false ]; then
	agentspec build --check --all --format github "$@" || failed=1
elif [ -e "$FILE" ] && [ "$ARTIFACTS" != false ]; then
	agentspec build --check --format github --file "$FILE" "$@" || failed=1
elif [ -e "${FILE:-agent.cue}" ]; then
	agentspec check --format github --file "${FILE:-agent.cue}" "$@" || failed=1
fi

[ -z "$FILE" ] || set -- "$@" --file "$FILE"
[ "${STRICT-}" != true ] || set -- "$@" --strict
widened=false
agentspec review --format github "$@" -- "$BASE"
case $? in
0) ;;
3) widened=true ;;
*) failed=1 ;;
esac
[ $widened = false ] || [ "$FAIL_ON_WIDENED" = false ] || failed=1

marker='<!-- agentspec review -->'
report=$(mktemp "$RUNNER_TEMP/agentspec-review.XXXXXX") || exit
agentspec review --format markdown "$@" -- "$BASE" >"$report" 2>/dev/null # its status and errors are those above
[ -s "$report" ] || printf "%s\n### The agent's access could not be reviewed\n\nThe job's annotations say why.\n" "$marker" >"$report"
cat "$report" >>"$GITHUB_STEP_SUMMARY"
printf 'widened=%s\nreport=%s\n' $widened "$report" >>"$GITHUB_OUTPUT"

# One comment is kept up to date. None is started just to say that nothing changed.
comment() {
	issues=repos/$GITHUB_REPOSITORY/issues
	ids=$(gh api --paginate "$issues/$PULL_REQUEST/comments" --jq ".[] | select(.user.type == \"Bot\" and (.body | startswith(\"$marker\"))) | .id") || return
	if [ -n "$ids" ]; then
		gh api --silent --method PATCH "$issues/comments/$(echo "$ids" | head -n 1)" --field "body=@$report"
	elif grep -q '^|' "$report"; then
		gh api --silent --method POST "$issues/$PULL_REQUEST/comments" --field "body=@$report"
	fi
}
if [ "$COMMENT" = true ] && [ -n "$PULL_REQUEST" ]; then
	comment || echo "::warning title=agentspec::cannot comment, as a fork's token may not; the review is in the job's summary"
fi
exit $failed
