version: "2"
linters:
  default: standard
  enable: [copyloopvar, errorlint, gocritic, misspell, nilnesserr, revive, unconvert, unparam, usestdlibvars]
  settings:
    errcheck:
      # Where a failed Close could lose data, the code checks it.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln, os.RemoveAll]
    misspell:
      ignore-rules: [rela] # ELF's relocations
  exclusions:
    rules:
      - linters: [errcheck]
        text: "Close` is not checked"
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
