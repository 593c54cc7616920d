# ReCANVo: 7,077 short vocalisations from 8 minimally speaking participants.
# Copy this file next to a folder `recanvo` that holds the clips and dataset_file_directory.csv.
#
# The corpus has no controls, so it cannot train a classifier of autism alone. children.yaml has
# the published experiments, which join it to CHILDES Asymmetries.
store: store

features:
  wave_16k: {kind: waveform, sample_rate: 16000}
  biomarkers: {kind: biomarkers}

datasets:
  recanvo:
    audio: recanvo
    metadata: recanvo/dataset_file_directory.csv
    # The sheet's Label is what a sound means, and not a diagnosis. It stays a plain column.
    columns: {file: Filename, subject: Participant}
    channel: mean
    features: [wave_16k, biomarkers]

experiments:
  # Without labels, tfc only pre-trains. It leaves embeddings to explore, and encoders that an
  # experiment on other children can name in `pretraining: {start_from: ...}`.
  pretrain:
    dataset: recanvo
    features: [wave_16k]
    segment: {length: 0.5, hop: 0.1, per_subject: 1000}
    model: tfc
    seed: 42
