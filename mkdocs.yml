site_name: dopatorch
site_description: Reinforcement learning as the brain might do it, on thousands of learners at once
strict: true
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

hooks: [scripts/site_pages.py]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/name:markdown.extensions.toc.slugify_unicode
plugins:
  - search
  - mkdocs-jupyter:
      include: ["*.ipynb"]
      execute: true
      allow_errors: false
      cache: false
      include_source: true
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            merge_init_into_class: true
            separate_signature: true
            members_order: source
            docstring_options: {warn_missing_types: false}

nav:
  - index.md
  - Tutorial: tutorial.ipynb
  - Finding a topic: [lectures.md, ideas.md]
  - Running: [running.md, sweeps.md, gpu.md]
  - The parts: [agents.md, tasks.md, networks.md, losses.md, gymnasium.md]
  - Your own: [extending.md, writing_agents.md, worlds.md, arenas.md]
  - Control: [control.md]
  - Maps: [cells.md, planning.md]
  - Dopamine: [dopamine.md, conditioning.md, beyond_td.md, basal_ganglia.md, agency.md]
  - Hebbian learning: [hebbian.md, neural_sarsa.md]
  - Gradients: [policy_gradients.md, natural_gradients.md, coagents.md]
  - Real animals: [tracks.md, fitting.md, inference.md, group_study.md, signals.md]
  - Internals: [architecture.md, speed.md]
  - Changelog: changelog.md
