"""What every analysis does before its own selection: event cuts, weights and jet energy variations."""
