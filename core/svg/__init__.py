"""Building blocks for SVG: escaped markup, chart axes and a colour palette."""
