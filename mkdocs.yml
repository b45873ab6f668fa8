site_name: swm_ray
use_directory_urls: false  # so that the built pages open from a disk too
strict: true
exclude_docs: /hooks.py
hooks: [docs/hooks.py]
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}
theme:
  name: material
  font: false  # it would be fetched from Google
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: null
            heading_level: 3
            members_order: source
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
nav:
  - Overview: index.md
  - Tutorial:
      - tutorial/demo.md
      - tutorial/environment.md
      - tutorial/data.md
      - tutorial/planner.md
      - tutorial/sweep.md
      - tutorial/cluster.md
  - Understanding:
      - methods.md
      - advice.md
      - glossary.md
      - swm.md
      - compact.md
      - planning.md
      - dreamer.md
  - Your own work:
      - own-environment.md
      - data.md
      - plug-ins.md
      - fine-tuning.md
      - export.md
      - sweeps.md
      - compare.md
      - analysis.md
  - At scale:
      - cluster.md
      - storage.md
      - failures.md
  - Measurements:
      - results.md
      - performance.md
      - gpu.md
  - Reference:
      - commands.md
      - config.md
      - api.md
      - reference.md
      - tasks.md
      - environments.md
      - formats.md
      - architecture.md
      - CHANGELOG.md
