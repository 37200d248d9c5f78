# Leaves one of everything that agentspec stores. It runs in /mnt/repo, with $IMAGE in a registry.
git init -q --template= .
printf 'one\n' >a
printf 'two\n' >b
printf 'gone\n' >c
cat >agent.cue <<END
image: "host"
caches: ["~/cache"]
secrets: ANTHROPIC_API_KEY: broker: hosts: ["api.anthropic.com"]
egress: hosts: "api.anthropic.com": requests: ["GET /v1/**"]
END
mkdir pinned
printf 'image: "%s"\negress: presets: ["npm"]\n' "$IMAGE" >pinned/agent.cue
NPM_CONFIG_REGISTRY=https://npm.stored.test/ agentspec lock -f pinned/agent.cue
git add -A
git commit -qm start

echo sk-ant-api03-not-a-key | agentspec login claude --no-keyring
agentspec trust

run() { agentspec run --target runc "$@"; }
run --name cached -- sh -c 'echo kept >~/cache/file; echo new >d'
agentspec apply cached
for way in copy overlay; do
	AGENTSPEC_WORKSPACES=$way run --name $way -- sh -c "echo $way >~/note; echo $way >$way; rm c; git add -A; git commit -qm 'by $way'
		curl -s http://denied.test/ >/dev/null || true"
done
run --name half -- sh -c 'echo ONE >a; echo TWO >b'
agentspec apply half -- a
run --name batch --count 2 -- sh -c 'echo $AGENTSPEC_TASK >task; test $AGENTSPEC_TASK = 1' || test $? = 1
