- id: agentspec-build
  name: agentspec build --check
  description: Fails if the spec is invalid, or .agentspec/ is not what it gives.
  entry: agentspec build --check
  language: golang
  always_run: true # a hook with a pattern of files does not run for those that are deleted
  pass_filenames: false

- id: agentspec-review
  name: agentspec review
  description: Fails if the commit lets the agent do something that it could not.
  entry: agentspec review
  args: [HEAD]
  language: golang
  always_run: true
  pass_filenames: false
