site_name: qbench
site_description: Estimate class shares under shift, and compare the methods that do.
site_dir: build/site
strict: true
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/
hooks:
  - docs/site_hooks.py
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # so that a reader's browser asks no other host
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
extra_css: [site.css]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

nav:
  - index.md
  - Overview and install: overview.md
  - Tutorials:
      - Shares by month: first-estimate.md
      - Your method on a leaderboard: first-comparison.md
  - Guides:
      - own-files.md
      - one-file.md
      - starting-points.md
      - real-shift.md
      - checking.md
      - changes.md
      - large-files.md
      - label-proportions.md
      - benchmarking.md
      - plugins.md
      - python.md
  - Reference:
      - glossary.md
      - commands.md
      - functions.md
      - file-formats.md
      - columns.md
      - outputs.md
      - intervals.md
      - audits.md
      - trends.md
      - unfamiliar-rows.md
      - methods.md
      - encoders.md
      - protocols.md
      - reports.md
      - plugin-rules.md
      - data.md
  - Evidence:
      - reproduction.md
      - accuracy.md
      - coverage.md
      - audit-coverage.md
      - speed.md
  - Project:
      - development.md
      - changelog.md
