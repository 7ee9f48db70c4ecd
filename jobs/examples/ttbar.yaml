# `demitasse example ttbar` writes this job with simulated events to try it on. They are toys, so the cross sections
# are those after their filter of one lepton. For CMS's open data of 2015, ttbar has 729.84 pb and W + jets 15566 pb.
analysis: templates
selection: ttbar:select
options: {least_pt: 25, working_point: 0.5}
simulated: true
luminosity_fb: 3.378
luminosity_uncertainty: 0.03

datasets:
  data: {kind: data, files: [data.root]}
  ttbar: {kind: signal, files: [ttbar.root], cross_section_pb: 6, sum_of_weights: events}
  wjets: {kind: simulation, files: [wjets.root], cross_section_pb: 9, sum_of_weights: events}
processes:
  ttbar: {label: '$t\bar{t}$', colour: "#3f90da"}
  wjets: {label: W + jets, colour: "#ffa90e"}

corrections:
  jet_scale: ttbar:JET_SCALE
weights:
  tagging: {function: ttbar:tagging_weight, reads: [Jet_pt]}
rates:
  wjets_rate: {factor: 1.2, datasets: [wjets]}
networks:
  score: {file: ttbar_score.onnx, inputs: [h_t, m_bjj]}

regions: [one_tag, two_tags]
histograms:
  h_t: {bins: 25, range: [50, 550], label: $H_T$, unit: GeV}
  m_bjj: {bins: 25, range: [50, 550], label: "$m_{bjj}$", unit: GeV}
  score: {bins: 20, range: [0, 1], label: Network score}
fit: {one_tag: h_t, two_tags: m_bjj}
measure: true
