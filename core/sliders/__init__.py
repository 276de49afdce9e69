"""Named sliders, derived from attributes, measurements and regions."""
