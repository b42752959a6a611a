# mkdocs build -f docs/tools/mkdocs.yml writes build/site. MkDocs refuses a configuration beside its pages.
site_name: rkmflow
docs_dir: ..
site_dir: ../../build/site
exclude_docs: /tools/
strict: true
theme: readthedocs

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - toc:
      # GitHub's anchors, so that one link works in both places.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [../.., ../../plugins]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            members_order: source

nav:
  - index.md
  - Guide:
      - Start: guide/start.md
      - guide/data.md
      - guide/results.md
      - guide/shipping.md
      - guide/serving.md
      - guide/scale.md
      - guide/plugins.md
  - Reference:
      - reference/command-line.md
      - reference/python.md
      - reference/data.md
      - reference/preprocessing.md
      - reference/scores.md
      - reference/probabilities.md
      - reference/comparing.md
      - reference/model-files.md
      - reference/scaling.md
      - reference/troubleshooting.md
      - reference/hooks.md
      - reference/api.md
  - Methods:
      - reference/models.md
      - reference/outcomes.md
      - reference/unsupervised.md
      - reference/kernels.md
      - reference/tuning.md
      - reference/weighting.md
      - reference/solvers.md
      - reference/baselines.md
      - reference/architecture.md
  - Measurements:
      - reference/accuracy.md
      - reference/benchmarks.md
      - reference/papers.md
