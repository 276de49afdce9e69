"""The categorical colours of charts and diagrams."""

# The Okabe-Ito palette, which is distinguishable with colour vision deficiency.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#f0e442")
