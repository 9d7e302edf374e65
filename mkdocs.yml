site_name: Pagefault
site_description: An OS-style runtime for LLM agents that page their own memory
exclude_docs: |
  generate.py
  __pycache__/
validation:
  omitted_files: warn
  anchors: warn
theme:
  name: material
  font: false  # Its default loads fonts from Google.
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true }
nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Guides:
      - Basics:
          - guides/chat.md
          - guides/agents.md
          - guides/inspector.md
      - Models:
          - guides/models.md
          - guides/model-settings.md
          - guides/built-in-model.md
      - Memory:
          - guides/memory.md
          - guides/search.md
          - guides/consolidation.md
          - guides/facts.md
          - guides/erasure.md
      - Documents:
          - guides/documents.md
          - guides/pictures-and-recordings.md
          - guides/links.md
      - Tools:
          - guides/tools.md
          - guides/shell.md
          - guides/skills.md
          - guides/web.md
          - guides/mcp.md
          - guides/delegation.md
          - guides/teams.md
      - Jobs:
          - guides/jobs.md
          - guides/triggers.md
          - guides/service.md
      - Channels and notices:
          - guides/channels.md
          - guides/slack.md
          - guides/mail.md
          - guides/notices.md
      - Safety and cost:
          - guides/spending.md
          - guides/trust.md
          - guides/secrets.md
      - Building a product:
          - guides/support-bot.md
          - guides/typed-output.md
          - guides/people.md
          - guides/testing.md
      - Serving:
          - guides/server.md
          - guides/clients.md
          - guides/cluster.md
      - Other programs and libraries:
          - guides/migrating.md
          - guides/memory-layer.md
          - guides/integrations.md
      - Looking after a store:
          - guides/export.md
          - guides/backups.md
          - guides/troubleshooting.md
  - Reference:
      - Python: reference/python.md
      - Command line: reference/cli.md
      - reference/settings.md
      - reference/definitions.md
      - reference/json.md
      - reference/model-tools.md
      - reference/http.md
      - reference/dates.md
      - reference/formats.md
      - reference/cluster.md
  - Glossary: glossary.md
  - Measurements: measurements.md
  - Architecture: architecture.md
  - Contributing: contributing.md
