site_name: asrdecode
theme:
  name: readthedocs
  highlightjs: false
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_signature_annotations: true
            docstring_section_style: list
            # Griffe does not know a named tuple's arguments. The tests check all of them.
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            filters: ["!^_"]
hooks: [docs/site_hooks.py]
exclude_docs: |
  /*.py
  __pycache__/
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Home: index.md
  - tutorial.md
  - Running: [harness.md, inputs.md, sweeps.md, analysis.md, formats.md]
  - Models: [search.md, own-model.md, nemo.md]
  - Methods:
      - hotwords.md
      - language-models.md
      - calibrate-and-explain.md
      - guards.md
      - methods.md
      - effort.md
      - confidence.md
      - grammars.md
      - alignment.md
      - streaming.md
      - long-audio.md
  - Python: [api.md, extending.md, architecture.md]
  - Evidence: [study.md, reproducing.md, speed.md, credits.md]
