site_name: featurestore
site_description: From recordings of mice or voices to a result that you can publish
copyright: A research tool, not a diagnostic one. MIT licence.
use_directory_urls: false
exclude_docs: pictures/make.py
extra_css: [site.css]

theme:
  name: material
  # The default fonts would be fetched from Google at every visit.
  font: false
  palette: {primary: white}
  icon: {logo: material/waveform}
  features: [navigation.sections, navigation.footer, search.highlight, content.code.copy]

# Only what GitHub renders too, so that the pages read as well in the repository.
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start here: index.md
  - install.md
  - Tutorials:
      - Mice: tutorials/mice.md
      - Voices: tutorials/voices.md
  - How to:
      - how-to/labels.md
      - how-to/calls.md
      - how-to/annotations.md
      - how-to/plot.md
      - how-to/compare.md
      - how-to/train.md
      - how-to/scores.md
      - how-to/audit.md
      - how-to/sweeps.md
      - how-to/predict.md
      - how-to/paper.md
      - how-to/corpora.md
      - how-to/disk.md
      - how-to/scaling.md
      - how-to/own-code.md
  - Reference:
      - glossary.md
      - reference/commands.md
      - reference/catalog.md
      - reference/recordings.md
      - reference/annotations.md
      - reference/calls.md
      - reference/voice.md
      - reference/features.md
      - reference/experiments.md
      - reference/models.md
      - reference/predict.md
      - reference/audit.md
      - reference/python.md
      - reference/store.md
  - Background:
      - algorithms.md
      - accuracy.md
      - benchmarks.md
