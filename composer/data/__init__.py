"""One reader for each format, and one cache and one sampler for them all."""
