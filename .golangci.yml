version: "2"
run:
  # Tests that make targets run.
  build-tags: [install, mixed]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - intrange
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    misspell:
      ignore-rules: [cancelled, cancelling]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      # A few short strings need no builder.
      - {path: '_test\.go', linters: [modernize], text: stringsbuilder}
      # A function in a table has the table's signature.
      - {path: '_test\.go|^test/', linters: [unparam], text: '\$\d+ - result'}
formatters:
  enable: [gofmt, goimports]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
