"""The sample: a simulated core and a model trained on simulated cores."""
