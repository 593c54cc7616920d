features:
  stft:
    kind: stft
    window: 0.01
    bins: 8
  cwt:
    kind: cwt
    fmin: 500
    bins: 8
  wave:
    kind: waveform
datasets:
  pups:
    audio: recordings
    metadata: labels.csv
    columns:
      file: path
      subject: mouse
      label: genotype
