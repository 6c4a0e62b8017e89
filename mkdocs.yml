site_name: coffea_jetsym
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/hooks.py]
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/griffe_extension.py]
            heading_level: 3
            merge_init_into_class: true
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - tutorial.md
  - Features:
      - observables.md
      - substructure.md
      - definitions.md
      - processors.md
      - running.md
      - one-pass.md
      - inputs.md
      - friend-files.md
      - friends.md
      - clusters.md
      - layouts.md
      - closure.md
  - Taggers:
      - training.md
      - training-data.md
      - branch-inputs.md
      - arrays.md
      - plugins.md
      - image-models.md
      - pretraining.md
      - selection.md
      - evaluation.md
      - comparison.md
      - deployment.md
  - The papers:
      - study-jrm.md
      - study-images.md
      - simulation.md
  - Reference:
      - performance.md
      - commands.md
      - api.md
      - architecture.md
      - contributing.md
