"""Global initialisation: a part-to-part match in any pose, which gives non-rigid ICP a new rest shape."""
