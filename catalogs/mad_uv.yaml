# MAD-UV 2025: ultrasonic calls of mouse pups, wild type (0) or autism model (1).
# Copy this file next to a folder `mad_uv` that holds train/, valid/ and test/.
# The experiments are those of Szmajdziński et al., the winners of the challenge.
#
#   featurestore train winner --catalog mad_uv.yaml --out runs/winner
#   featurestore predict runs/winner mad_uv/test --submission submission.csv
#
# `preset: paper` trains for 4,000 epochs, which takes a GPU. Without it, our defaults apply.
store: store

features:
  stft_1s: {kind: stft, window: 1, bins: 500}
  stft_100ms: {kind: stft, window: 0.1, bins: 500}
  stft_20ms: {kind: stft, window: 0.02, bins: 100}
  stft_10ms: {kind: stft, window: 0.01, bins: 100}
  stft_10ms_coarse: {kind: stft, window: 0.01, bins: 10}
  scalogram: {kind: cwt}
  audible: {kind: stft, window: 1, bins: 500, fmax: 20000}
  ultrasonic: {kind: stft, window: 1, bins: 500, fmin: 20000, fmax: 150000}

datasets:
  mad_uv:
    audio: mad_uv
    # The test clips have no labels, so they are built but never scored.
    pattern: ["test/{subject}", "{split}/{subject}-*{label}"]
    features:
      [stft_1s, stft_100ms, stft_20ms, stft_10ms, stft_10ms_coarse, scalogram, audible, ultrasonic]

experiments:
  # The submitted model, on the challenge's own training and validation mice.
  winner: &winner
    dataset: mad_uv
    features: [stft_100ms]
    segment: {length: 30, hop: 15, test_hop: 30}
    model: 2xconv_fc
    preset: paper
    positive: 1
    split: {holdout: 0}

  # The challenge's baseline, on its three frequency ranges.
  baseline:
    <<: *winner
    sweep: {features: [[stft_1s], [audible], [ultrasonic]]}

  # Which network? Scored on the validation mice.
  networks:
    <<: *winner
    sweep:
      - {model: 2xconv_fc, features: [stft_1s]}
      - {model: 2xconv_fc, features: [stft_100ms]}
      - {model: 3xconv_2xfc, features: [stft_1s]}
      - {model: 3xconv_2xfc, features: [stft_100ms]}
      - {model: 3xconv_fc, features: [stft_1s]}
      - {model: 4xconv_2xfc, features: [stft_1s]}
      - {model: swin_conv, features: [stft_1s]}
      - {model: 2x2xconv_att, features: [stft_100ms, scalogram]}

  # Which time resolution? Four folds, scored on a surrogate test set of held-out mice.
  # The file names do not give the sex. With a sheet that does, add `stratify: [sex]`.
  resolution:
    <<: *winner
    split: {folds: 4, holdout: 0.2}
    sweep:
      - {model: 2xconv_fc, features: [stft_1s]}
      - {model: 2xconv_fc, features: [stft_100ms]}
      - {model: 2xconv_fc, features: [stft_20ms]}
      - {model: 2xconv_fc, features: [stft_10ms]}
      - {model: 2xconv_fc, features: [stft_10ms_coarse]}
      - {model: 3xconv_2xfc, features: [stft_20ms]}
      - {model: 3xconv_2xfc, features: [stft_100ms]}
      - {model: 3xconv_2xfc, features: [scalogram]}
