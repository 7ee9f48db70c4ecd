"""The anomaly score: a jet's simplicity or a variational recurrent network, and its rank at that mass and pT."""
