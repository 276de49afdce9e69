"""Alignment of colour marks, such as eyes, lamps and windows, by sliding a registered mesh along its surface."""
