"""Non-rigid registration of a template to a target. `pipeline` holds the stage order."""
