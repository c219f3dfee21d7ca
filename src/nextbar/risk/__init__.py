"""Questions answered from a forecast's quantiles."""
