"""Registration of two image meshes by optical flow."""
