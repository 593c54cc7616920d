# yaml-language-server: $schema=data_catalog.schema.json
# Every published setting, on the simulated pups that `make demo` writes.
# Paths are relative to this file. Times are in seconds and frequencies in Hz.
store: featurestore-demo/store

features:
  # The mouse paper's five spectrograms and its scalogram.
  stft_1s: {kind: stft, window: 1, bins: 500}
  stft_100ms: {kind: stft, window: 0.1, bins: 500}
  stft_20ms: {kind: stft, window: 0.02, bins: 100}
  stft_10ms: {kind: stft, window: 0.01, bins: 100}
  stft_10ms_10bands: {kind: stft, window: 0.01, bins: 10}
  scalogram: {kind: cwt}
  # The challenge baseline's two ranges.
  audible: {kind: stft, window: 1, bins: 500, fmax: 20000}
  ultrasonic: {kind: stft, window: 1, bins: 500, fmin: 20000, fmax: 150000}
  # For voices: the contrastive model's input, and a spectrogram for the CNNs.
  wave_16k: {kind: waveform, sample_rate: 16000}
  stft_30ms_16k: {kind: stft, window: 0.03, bins: 80, sample_rate: 16000}

datasets:
  pups:
    audio: featurestore-demo/recordings
    metadata: featurestore-demo/labels.csv
    columns: {file: path, subject: mouse, label: genotype, split: set}

# The simulated recordings last 4 s. catalogs/ has the papers' experiments, with 30 s segments.
experiments:
  short_window:
    dataset: pups
    features: [stft_10ms]
    segment: {length: 1, hop: 0.5}
    model: 2xconv_fc
    positive: ASD
  long_window:
    dataset: pups
    features: [stft_100ms]
    segment: {length: 1, hop: 0.5}
    model: 2xconv_fc
    positive: ASD
