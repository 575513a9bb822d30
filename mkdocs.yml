site_name: su_rllib
theme: readthedocs
use_directory_urls: false
strict: true
validation: {anchors: warn, omitted_files: warn, unrecognized_links: warn}
exclude_docs: |
  *.py
  __pycache__/
  curves/
markdown_extensions: [pymdownx.superfences]
nav:
  - index.md
  - tutorial.md
  - Guides:
      - environments.md
      - defaults.md
      - parts.md
      - adding-a-method.md
      - search.md
      - checkpoints.md
      - evaluation.md
      - sharing.md
      - report.md
      - gpu.md
      - cluster.md
  - Reference:
      - commands.md
      - config.md
      - metrics.md
      - python.md
  - Background:
      - method.md
      - baselines.md
      - results.md
      - tabular.md
      - performance.md
      - architecture.md
