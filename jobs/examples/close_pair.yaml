# `demitasse example close_pair` writes this job with simulated events to try it on.
analysis: close_pair:ANALYSIS
luminosity_fb: 59.8
datasets:
  multijet: {kind: data, files: [multijet.root]}
  x700: {kind: signal, files: [x700.root], mass: 700, cross_section_pb: 0.02}
working_point: 0.3
ensemble: {members: 20}
binning: {relative_width: 0.06}
