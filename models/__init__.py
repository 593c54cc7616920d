"""Networks, training, evaluation and reports, on top of the feature store."""
