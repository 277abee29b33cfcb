"""The segmenters and DRUE decoders, and how they are run."""
