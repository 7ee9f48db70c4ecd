"""The variational recurrent network behind the anomaly score."""
