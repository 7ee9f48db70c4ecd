"""What the analyses that end in a binned fit share: datasets by year, samples, limits and their plots."""
