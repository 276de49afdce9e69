"""File formats of the 2002 tools: xdraw, brender, buildlevels and bootmodel. Colours are sRGB, and the up axis is Y."""
