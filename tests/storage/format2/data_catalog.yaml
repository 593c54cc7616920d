features:
  fine:
    kind: stft
    window: 0.01
    bins: 8
  coarse:
    kind: stft
    window: 0.025
    bins: 8
datasets:
  pups:
    audio: recordings
    archived: true
