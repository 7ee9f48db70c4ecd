# Copy this file and close_pair.py to a folder of your own. The two event files are those that
# `demitasse demo --out demo` leaves in demo/inputs/hh4b/.
analysis: close_pair:ANALYSIS
luminosity_fb: 59.8
datasets:
  multijet: {kind: data, files: [multijet.root]}
  x700: {kind: signal, files: [x700.root], mass: 700, cross_section_pb: 0.02}
working_point: 0.3
ensemble: {members: 20}
binning: {relative_width: 0.06}
