# Copy this to .github/workflows/, and make the job a required check.
name: agent access
on:
  pull_request:
    types: [opened, synchronize, reopened, edited, labeled, unlabeled] # an edit can change the base
permissions:
  contents: read
  pull-requests: write

jobs:
  review:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2 # the merge, and the base that it was made on
          persist-credentials: false
      - uses: your-org/agentspec@main # your copy of agentspec; better, one commit of it
        with:
          base: HEAD^1
          comment: true
          # A maintainer accepts wider access by adding the label. After a further push, it must be added again.
          fail-on-widened: ${{ !(github.event.action == 'labeled' && github.event.label.name == 'agent access approved') }}
