# Children's voices, with the experiments of Rakotomanana and Rouhafzay (2026) on two corpora:
#   CHILDES Asymmetries   a folder `asymmetries` that holds SK-TD/, SK-ADHD/ and SK-ASD/
#   ReCANVo               a folder `recanvo` that holds the clips and dataset_file_directory.csv
# Copy this file next to both folders. With one corpus, use asymmetries.yaml or recanvo.yaml.
#
# ReCANVo holds only autistic participants, so a model can tell them from the controls by their
# microphones, rooms or language. Run `featurestore audit mixed` before you trust a score.
store: store

features:
  wave_16k: {kind: waveform, sample_rate: 16000}
  biomarkers: {kind: biomarkers}

datasets:
  asymmetries:
    audio: asymmetries
    pattern: "SK-{label}/{subject}"
    channel: mean
    features: [wave_16k, biomarkers]
  recanvo:
    audio: recanvo
    metadata: recanvo/dataset_file_directory.csv
    # The sheet's Label is what a sound means, and not a diagnosis.
    columns: {file: Filename, subject: Participant}
    constants: {label: ASD}
    channel: mean
    features: [wave_16k, biomarkers]

experiments:
  # Trained on both corpora, with 7 children held out from each of the four groups.
  # That leaves one of ReCANVo's 8 participants to learn from.
  mixed: &mixed
    dataset: [asymmetries, recanvo]
    features: [wave_16k]
    segment: {length: 0.5, hop: 0.1, per_subject: 1000}
    model: tfc
    preset: paper
    positive: ASD
    balance: true
    seed: 42
    split:
      holdout: &seven_of_each
        - {where: {label: TD}, n: 7}
        - {where: {label: ADHD}, n: 7}
        - {where: {cohort: asymmetries, label: ASD}, n: 7}
        - {where: {cohort: recanvo}, n: 7}
    # Each corpus's autistic children against the same controls.
    test_sets:
      verbal: {cohort: asymmetries}
      nonverbal: [{cohort: recanvo}, {label: [TD, ADHD]}]

  # Trained on Asymmetries alone, and tested on the same children as `mixed`.
  across_corpora:
    <<: *mixed
    split: {holdout: *seven_of_each, train: {cohort: asymmetries}}

  mixed_learning_rates:
    <<: *mixed
    sweep: {pretraining.learning_rate: [0.0001, 0.0003, 0.0005]}

  mixed_baselines:
    <<: *mixed
    features: [biomarkers]
    model: svm
    preset: null
    sweep:
      model: [svm, logistic_regression, naive_bayes, random_forest, knn, decision_tree]
