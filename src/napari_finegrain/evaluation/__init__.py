"""Both papers' experiments, on labelled cores that a model has not seen."""
