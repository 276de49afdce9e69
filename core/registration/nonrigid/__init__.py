"""Non-rigid ICP of a Gaussian-process deformation field."""
