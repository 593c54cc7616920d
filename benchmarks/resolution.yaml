# The mouse paper's table of settings, scaled down to simulated pups and a few minutes.
features:
  stft_1s: {kind: stft, window: 1, bins: 500}
  stft_100ms: {kind: stft, window: 0.1, bins: 500}
  stft_20ms: {kind: stft, window: 0.02, bins: 100}
  stft_10ms: {kind: stft, window: 0.01, bins: 100}
  stft_10ms_coarse: {kind: stft, window: 0.01, bins: 10}
  scalogram: {kind: cwt}

datasets:
  simulated_pups:
    audio: recordings
    metadata: labels.csv
    columns: {file: path, subject: mouse, label: genotype, split: set}

experiments:
  resolution:
    dataset: simulated_pups
    features: [stft_100ms]
    segment: {length: 1.5}
    positive: ASD
    split: {folds: 4, group: litter}
    training: {epochs: 16, batch_size: 8}
    sweep:
      - {model: 2xconv_fc, features: [stft_1s]}
      - {model: 2xconv_fc, features: [stft_100ms]}
      - {model: 2xconv_fc, features: [stft_20ms]}
      - {model: 2xconv_fc, features: [stft_10ms]}
      - {model: 2xconv_fc, features: [stft_10ms_coarse]}
      - {model: 3xconv_2xfc, features: [stft_20ms]}
      - {model: 3xconv_2xfc, features: [stft_100ms]}
      - {model: 3xconv_2xfc, features: [scalogram]}
